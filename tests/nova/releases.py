"""The releases of Nova that the tests can run, and the installation of the older ones."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from kilonova.testing.server import find_program, run


@dataclass(frozen=True)
class Release:
    name: str
    nova: str
    placement: str
    compute_api: str = "2.94"  # the microversions to ask for
    placement_api: str = "1.39"
    # An older release runs on a Python of its time, with the libraries that existed on this date.
    python: str | None = None
    date: str | None = None
    limits: tuple[str, ...] = ()

    @property
    def number(self):
        return int(self.nova.partition(".")[0])

    def install(self, parent):
        """Return the prefix of an environment that has this release. It is made only once."""
        if self.python is None:
            return Path(sys.prefix)
        prefix = parent / f".venv-nova-{self.name}"
        # The last two are for Nova's own stand-in for libvirt.
        wanted = [f"nova=={self.nova}", f"openstack-placement=={self.placement}", *self.limits]
        wanted += ["pymysql", "gunicorn", "setuptools", "fixtures", "mock"]
        receipt, contents = prefix / "installed", repr((self.python, self.date, wanted))
        if not (receipt.exists() and receipt.read_text() == contents):
            micromamba = find_program("micromamba", "micromamba")
            shutil.rmtree(prefix, ignore_errors=True)
            where = ["--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
            run([micromamba, "create", "--yes", *where, f"python={self.python}", "uv"])
            # Without --reinstall, the setuptools of today that came with Python would stay.
            options = ["--python", prefix / "bin/python", "--exclude-newer", self.date]
            run([prefix / "bin/uv", "pip", "install", "--reinstall", *options, *wanted])
            receipt.write_text(contents)
        return prefix


LATEST = Release("34", "34.0.0", "16.0.0")  # installed beside the tests
_SQLALCHEMY_1 = ("sqlalchemy<2",)
RELEASES = {
    release.name: release
    for release in (
        LATEST,
        Release("2025.1", "31.0.0", "13.0.0", python="3.12", date="2025-04-05"),
        Release(
            "2024.1", "29.0.1", "11.0.0", python="3.10", date="2024-04-05", limits=_SQLALCHEMY_1
        ),
        Release(
            "2023.1", "27.0.0", "9.0.0", python="3.10", date="2023-03-25", limits=_SQLALCHEMY_1
        ),
        Release(
            "xena",
            "24.0.0",
            "6.0.0",
            compute_api="2.90",
            placement_api="1.38",
            python="3.8",
            date="2021-10-08",
            limits=(*_SQLALCHEMY_1, "setuptools<58", "jsonschema<4"),
        ),
    )
}

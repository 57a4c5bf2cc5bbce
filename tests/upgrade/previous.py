"""The previous release, installed from this repository's history into a venv of its own."""

import os
import sys
import sysconfig
import tarfile
import venv

import pytest
from kilonova.rpc.levels import RELEASES, SERVICE_VERSION

from tests.harness.server import run
from tests.source import ROOT


def previous_commit():
    """Return the last commit before the present service version was declared."""
    declaration = f'Release("{RELEASES[SERVICE_VERSION].name}"'
    search = ["git", "log", "--reverse", "--format=%H", f"-S{declaration}", "--", "rpc/levels.py"]
    if not (ROOT / ".git").exists() or (ROOT / ".git" / "shallow").exists():
        pytest.skip("needs a git clone with its whole history")
    return run(search, cwd=ROOT).split()[0] + "^"


def install_previous(folder):
    """Return the new venv's Python. It borrows our dependencies, but not our kilonova."""
    archive, source, home = folder / "source.tar", folder / "source", folder / "venv"
    run(["git", "archive", "--output", archive, previous_commit()], cwd=ROOT)
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, source],
        cwd=folder,
    )

    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        "--no-index",
    ]
    run([*install, *folder.glob("*.whl")], cwd=folder)
    [site_packages] = home.glob("lib/*/site-packages")
    lent = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "dependencies.pth").write_text(os.linesep.join(lent))

    asked = "from kilonova.rpc.levels import SERVICE_VERSION; print(SERVICE_VERSION)"
    assert int(run([python, "-P", "-c", asked], cwd=folder)) == SERVICE_VERSION - 1
    return python

"""What users install is complete, and works away from the checkout."""

import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from kilonova.testing.server import run

from tests.support import source


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Built from a copy, where no leftover of an earlier build can stand in for a missing file.
    folder = tmp_path_factory.mktemp("wheel")
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")
    copy = shutil.copytree(source.ROOT, folder / "source", ignore=leftovers, symlinks=True)
    run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, copy], cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def test_wheel_has_every_source_file_and_nothing_under_a_bare_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {f"kilonova/{path}" for name in source.packages() for path in source.files(name)}
    assert any("/migrations/versions/" in name and "__init__" not in name for name in shipped)
    assert shipped == expected


def test_demo_works_when_installed_from_the_wheel(wheel, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", "--no-index", wheel], cwd=tmp_path)
    # This lends our dependencies but not our editable install, whose own .pth file is not read.
    [site_packages] = home.glob("lib/*/site-packages")
    lent = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "dependencies.pth").write_text(os.linesep.join(lent))

    where = run([python, "-c", "import kilonova.cli as cli; print(cli.__file__)"], cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(home)
    assert "ACTIVE" in run([home / "bin" / "kilonova", "demo"], cwd=tmp_path)

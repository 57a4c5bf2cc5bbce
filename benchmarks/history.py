"""Installing a source tree of kilonova, or a commit from git's history, with no download."""

import os
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

from kilonova.testing import Process, Services
from kilonova.testing.server import run

ROOT = Path(__file__).parents[1]


def build_wheel(source: Path, folder: Path, *flags: str) -> Path:
    """Build a source tree into a folder. Without ``--wheel``, the wheel is made from an sdist."""
    build = [sys.executable, "-m", "build", "--no-isolation", *flags]
    run([*build, "--outdir", folder, source], cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def install_wheel(wheel: Path) -> Path:
    """Return the Python of a new venv beside the wheel, which borrows our dependencies."""
    folder = wheel.parent
    venv.create(home := folder / "venv", symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", "--no-index", wheel], cwd=folder)
    # This does not lend our editable install, whose own .pth file is not read.
    [site_packages] = home.glob("lib/*/site-packages")
    lent = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "dependencies.pth").write_text(os.linesep.join(lent))

    imported = run([python, "-P", "-c", "import kilonova.cli as m; print(m.__file__)"], cwd=folder)
    assert Path(imported.strip()).is_relative_to(site_packages)
    return python


def install_commit(commit: str, folder: Path) -> Path:
    """Return the Python of a new venv that has this commit, and not our kilonova."""
    archive, source = folder / "source.tar", folder / "source"
    run(["git", "archive", "--output", archive, commit], cwd=ROOT)
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    return install_wheel(build_wheel(source, folder, "--wheel"))


def spawn(services: Services, python: Path, *argv: object) -> Process:
    """Start a command of the kilonova that ``python`` has. ``services`` ends it."""
    log = services.folder / f"{argv[0]}-{len(services.processes)}.log"
    process = Process([python, "-P", "-m", "kilonova.cli", *argv], log)
    services.processes.append(process)
    return process

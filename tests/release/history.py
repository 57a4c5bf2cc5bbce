"""Earlier versions of kilonova, installed from this repository's history into venvs."""

import os
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

import pytest
from kilonova.testing import Process
from kilonova.testing.server import run

from tests.support.source import ROOT

RELEASE = "52597dd87081a98885d6d377c563524e03da35d5"  # 0.1.0, with service version 2
SERVICE_VERSION_1 = "644cb803b8451672ecbeb07d95309051d7676cf2"  # the last commit that has it


def install(commit, folder):
    """Return the new venv's Python. It borrows our dependencies, but not our kilonova."""
    if not (ROOT / ".git").exists() or (ROOT / ".git" / "shallow").exists():
        pytest.skip("needs a git clone with its whole history")
    archive, source, home = folder / "source.tar", folder / "source", folder / "venv"
    run(["git", "archive", "--output", archive, commit], cwd=ROOT)
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    run([*build, "--outdir", folder, source], cwd=folder)

    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run([*pip, "install", "--no-deps", "--no-index", *folder.glob("*.whl")], cwd=folder)
    [site_packages] = home.glob("lib/*/site-packages")
    lent = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site_packages / "dependencies.pth").write_text(os.linesep.join(lent))

    imported = run([python, "-P", "-c", "import kilonova.rpc as m; print(m.__file__)"], cwd=folder)
    assert Path(imported.strip()).is_relative_to(site_packages)
    return python


def spawn(services, python, *argv):
    """Start a command of the kilonova that ``python`` has. ``services`` ends it."""
    log = services.folder / f"{argv[0]}-{len(services.processes)}.log"
    process = Process([python, "-P", "-m", "kilonova.cli", *argv], log)
    services.processes.append(process)
    return process

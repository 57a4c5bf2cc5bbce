"""Earlier versions of kilonova, installed from this repository's history into venvs."""

import tarfile

import pytest
from kilonova.testing import Process
from kilonova.testing.server import run

from tests.support.source import ROOT
from tests.support.wheels import build_wheel, install_wheel

RELEASE = "52597dd87081a98885d6d377c563524e03da35d5"  # 0.1.0, with service version 2
SERVICE_VERSION_1 = "644cb803b8451672ecbeb07d95309051d7676cf2"  # the last commit that has it


def install(commit, folder):
    """Return the new venv's Python. It borrows our dependencies, but not our kilonova."""
    if not (ROOT / ".git").exists() or (ROOT / ".git" / "shallow").exists():
        pytest.skip("needs a git clone with its whole history")
    archive, source = folder / "source.tar", folder / "source"
    run(["git", "archive", "--output", archive, commit], cwd=ROOT)
    with tarfile.open(archive) as files:
        files.extractall(source, filter="data")
    return install_wheel(build_wheel(source, folder, "--wheel"))


def spawn(services, python, *argv):
    """Start a command of the kilonova that ``python`` has. ``services`` ends it."""
    log = services.folder / f"{argv[0]}-{len(services.processes)}.log"
    process = Process([python, "-P", "-m", "kilonova.cli", *argv], log)
    services.processes.append(process)
    return process

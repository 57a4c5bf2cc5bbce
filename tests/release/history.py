"""The earlier versions of kilonova that are tested, which come from this repository's history."""

import pytest

from benchmarks.history import install_commit
from tests.support.source import ROOT

RELEASE = "52597dd87081a98885d6d377c563524e03da35d5"  # 0.1.0, with service version 2
SERVICE_VERSION_1 = "644cb803b8451672ecbeb07d95309051d7676cf2"  # the last commit that has it


def install(commit, folder):
    """Return the Python of a new venv that has this commit."""
    if not (ROOT / ".git").exists() or (ROOT / ".git" / "shallow").exists():
        pytest.skip("needs a git clone with its whole history")
    return install_commit(commit, folder)

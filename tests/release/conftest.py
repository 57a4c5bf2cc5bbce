import contextlib
import re

import httpx
import pytest
import yaml
from kilonova.testing.services import READY

from benchmarks.history import spawn
from tests.release.history import RELEASE, install


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The Python of a venv that has the release installed."""
    return install(RELEASE, tmp_path_factory.mktemp("release"))


@pytest.fixture
def up(services):
    """``with up(python, state) as admin`` runs a cloud, and gives a logged-in HTTP client."""

    @contextlib.contextmanager
    def running(python, state, *flags):
        cloud = spawn(services, python, "up", "--state-dir", state, "--port", 0, *flags)
        url = re.search(r"API at (http[^,\s]+)", cloud.wait_for(READY))[1]
        auth = yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]["kilonova"]["auth"]
        user = {"name": auth["username"], "password": auth["password"], "domain": {"id": "default"}}
        login = {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}}}
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as admin:
            reply = admin.post("/identity/v3/auth/tokens", json=login).raise_for_status()
            admin.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]
            admin.headers["OpenStack-API-Version"] = "compute 2.88, placement 1.39"
            yield admin
        assert cloud.stop() == 0
        assert "Traceback" not in cloud.output()

    return running

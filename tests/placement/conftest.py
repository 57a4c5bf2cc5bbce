import contextlib

import httpx
import pytest
import yaml
from kilonova.testing import Services, free_port

from tests.placement.rest import Placement
from tests.support.api import login_body


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("placement"), free_port()
    with Services(folder) as services:
        services.start("up", "--hosts", 0, "--port", port, "--state-dir", folder / "state")
        clouds = yaml.safe_load((folder / "state" / "clouds.yaml").read_text())
        auth, url = clouds["clouds"]["kilonova"]["auth"], f"http://127.0.0.1:{port}"
        body = login_body(auth["username"], auth["password"])
        reply = httpx.post(f"{url}/identity/v3/auth/tokens", json=body, trust_env=False)
        token = reply.headers["X-Subject-Token"]
        with contextlib.closing(Placement(f"{url}/placement", token)) as placement:
            yield placement

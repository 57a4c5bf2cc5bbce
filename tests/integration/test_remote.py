"""How a command finds its cloud, and what it says when it cannot."""

import os

import pytest
from kilonova.cli.remote import RemoteError, connect
from kilonova.testing import free_port


@pytest.fixture
def clouds(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("OS_")]:
        monkeypatch.delenv(name)
    path = tmp_path / "clouds.yaml"
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    return path


def login():
    url = f"http://127.0.0.1:{free_port()}/v3"
    user = "username: u, password: hunter2, user_domain_id: default"
    return f"clouds: {{prod: {{auth: {{auth_url: '{url}', {user}}}}}}}"


@pytest.mark.parametrize(
    ("text", "cloud", "cause"),
    [
        (None, "prod", "which is not a file"),
        ("clouds:\n  prod: {password: hunter2: }\n", "prod", "line 2: this is not valid YAML"),
        ("clouds: [hunter2]", "prod", "must map `clouds` to names"),
        (login, "prd", "The nearest is 'prod'"),
        ("clouds: {a: {}, b: {}}", None, "Choose a cloud with --os-cloud or OS_CLOUD: a, b"),
        (login, "prod", "The login to the cloud 'prod' failed"),
    ],
)
async def test_failure_names_its_cause_and_never_the_password(clouds, text, cloud, cause):
    if text:
        clouds.write_text(text() if callable(text) else text)
    with pytest.raises(RemoteError, match=cause) as failure:
        async with connect(cloud):
            pass
    assert "hunter2" not in str(failure.value)

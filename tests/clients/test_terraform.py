"""OpenTofu with Terraform's unmodified OpenStack provider."""

import json
import shutil
from pathlib import Path

import pytest
from kilonova.testing import MissingProgram
from kilonova.testing.server import find_program, run

from tests.functional.api.test_lifecycle import KEY

INSTALLED = Path.home() / ".cache" / "kilonova" / "opentofu"


@pytest.fixture
def tofu(kilonova_cloud, tmp_path):
    try:
        program = find_program("tofu", "opentofu, as CONTRIBUTING.md says", [INSTALLED / "bin"])
    except MissingProgram as missing:
        pytest.skip(str(missing))
    shutil.copy(Path(__file__).with_name("tools") / "main.tf", tmp_path)
    env = {"TF_CLI_CONFIG_FILE": "/dev/null", "TF_VAR_public_key": KEY}

    def tofu(command):
        return run([program, *command.split(), "-no-color"], env, cwd=tmp_path)

    tofu(f"init -plugin-dir={INSTALLED}/plugins")
    return tofu


def test_servers_are_applied_changed_and_destroyed(kilonova_cloud, tofu):
    compute = kilonova_cloud.connect().compute

    tofu("apply -auto-approve")
    servers = {server.name: server for server in compute.servers()}
    web = [servers["web-0"], servers["web-1"]]
    assert web[0].compute_host != web[1].compute_host
    addresses = json.loads(tofu("output -json"))["addresses"]["value"]
    assert addresses == [server.addresses["public"][0]["addr"] for server in web]
    assert "No changes" in tofu("plan")

    assert "0 added, 2 changed" in tofu("apply -auto-approve -var role=app")
    renamed = compute.get_server(web[0].id)
    assert (renamed.name, renamed.metadata, renamed.tags) == ("app-0", {"role": "app"}, ["app"])

    tofu("destroy -auto-approve")
    assert [*compute.servers(), *compute.keypairs(), *compute.server_groups()] == []

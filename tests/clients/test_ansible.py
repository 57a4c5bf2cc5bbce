"""Ansible's unmodified openstack.cloud collection."""

import json
import sys
from pathlib import Path

from kilonova.testing.server import run

from tests.functional.api.test_lifecycle import KEY


def test_playbook_builds_stops_and_deletes_a_server(kilonova_cloud, tmp_path):
    report = tmp_path / "servers.json"
    variables = {"public_key": KEY, "report": str(report)}
    playbook = Path(__file__).with_name("tools") / "playbook.yaml"
    command = [Path(sys.executable).with_name("ansible-playbook"), playbook]
    env = {"ANSIBLE_HOME": str(tmp_path), "ANSIBLE_PIPELINING": "1", "LC_ALL": "C.UTF-8"}
    run([*command, "--extra-vars", json.dumps(variables)], env, cwd=tmp_path)

    [server] = json.loads(report.read_text())
    assert (server["status"], server["compute_host"]) == ("SHUTOFF", "host00001")
    assert (server["key_name"], server["metadata"]) == ("deploy", {"role": "web"})
    assert kilonova_cloud.connect().list_servers() == []

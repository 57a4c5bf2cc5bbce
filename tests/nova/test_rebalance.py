"""Plans for a stock Nova's servers, from their own requests, are made through Nova's own API."""

import json

import pytest
import yaml

from .admin import host_of, until
from .switch import Switch


@pytest.mark.timeout(900)
def test_plans_are_applied_through_nova(services, stock, admin, keystone, mariadb):
    Switch(services, stock, admin, mariadb.create_database()).from_the_first()
    kilonova = command_line(services, stock, keystone)

    small = admin.flavor(1)
    apart = {host_of(s): s for s in admin.boot(small, 2, group=admin.group("anti-affinity"))}
    [running], [stopped] = admin.boot(small, host="a"), admin.boot(small, host="a")
    admin.boot(small, 3, host="b")
    admin.compute("POST", f"/servers/{stopped['id']}/action", {"os-stop": None})
    admin.settled(stopped, "SHUTOFF")

    plan = kilonova("drain", "a")
    assert [(s["server"]["uuid"], s["code"]) for s in plan["stuck"]] == [
        (apart["a"]["id"], "group.anti_affinity")
    ]
    admin.delete(apart["a"])
    until(lambda: apart["a"]["id"] not in admin.claimed_vcpus())

    done = kilonova("rebalance", "--consolidate", "--apply")
    assert (done["moved_by"], done["emptied"], done["stuck"]) == ("nova", ["a"], [])
    kinds = {running["id"]: "live-migration", stopped["id"]: "migration"}
    assert {move["server"]["uuid"]: move["kind"] for move in done["moves"]} == kinds
    recorded = admin.compute("GET", "/os-migrations")["migrations"]
    assert {move["instance_uuid"]: move["migration_type"] for move in recorded} == kinds
    assert host_of(admin.settled(running, "ACTIVE")) == "b"
    assert host_of(admin.settled(stopped, "SHUTOFF")) == "b"
    until(lambda: all(held == {"b": 1} for held in admin.claimed_vcpus().values()))

    [wave] = kilonova("drain", "a", "--rolling", "--apply", "--run", "true")["waves"]
    assert wave == {"hosts": ["a"], "moves": []}
    assert admin.compute("GET", "/os-services?host=a")["services"][0]["status"] == "enabled"


def command_line(services, stock, keystone):
    """Return what runs a command as an operator who logs in at Keystone."""
    keystone.add_endpoint("compute", stock.compute_url)
    login = keystone.add_user("operator", "admin", "admin")
    cloud = {"auth_type": login.pop("auth_type"), "auth": login}
    (path := services.folder / "operator.yaml").write_text(
        yaml.safe_dump({"clouds": {"nova": cloud}})
    )

    def kilonova(*words):
        env = {"OS_CLIENT_CONFIG_FILE": str(path), "OS_CLOUD": "nova"}
        done = services.run(*words, "--json", env=env, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return kilonova

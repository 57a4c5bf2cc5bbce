"""A state folder that the release wrote opens in the present code, and is whole."""

import sys

from kilonova.testing import wait_until

COMPUTE = "/compute/v2.1"
# A restart changes the port in each link, and the time of each host's last report.
VOLATILE = {"links", "updated_at"}


def get(admin, path):
    reply = admin.get(path)
    assert reply.is_success, reply.text
    return reply.json()


def post(admin, path, body):
    reply = admin.post(COMPUTE + path, json=body)
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


def wait_for_status(admin, uuid, status):
    wait_until(lambda: get(admin, f"{COMPUTE}/servers/{uuid}")["server"]["status"] == status)


def build(admin, name, flavor, ends_as="ACTIVE", hints=None, **fields):
    image = get(admin, "/image/v2/images")["images"][0]["id"]
    server = {"name": name, "flavorRef": flavor, "imageRef": image, "networks": "none", **fields}
    body = {"server": server, "os:scheduler_hints": hints or {}}
    uuid = post(admin, "/servers", body)["server"]["id"]
    wait_for_status(admin, uuid, ends_as)
    return uuid


def populate(admin):
    """Fill a cloud of three hosts. Return the group's UUID and those of the servers, by name."""
    for name, vcpus in (("narrow", 1), ("wide", 4)):
        flavor = {"id": name, "name": name, "vcpus": vcpus, "ram": 512, "disk": 1}
        post(admin, "/flavors", {"flavor": flavor})
    aggregate = {"name": "стойка 1", "availability_zone": "nova"}
    rack = post(admin, "/os-aggregates", {"aggregate": aggregate})["aggregate"]["id"]
    post(admin, f"/os-aggregates/{rack}/action", {"add_host": {"host": "host00002"}})
    group = {"server_group": {"name": "web", "policy": "anti-affinity"}}
    uuids = {"group": post(admin, "/os-server-groups", group)["server_group"]["id"]}

    hints = {"group": uuids["group"]}
    for name in ("web-1", "web-2", "web-3"):
        uuids[name] = build(admin, name, "narrow", hints=hints)
    uuids["refused"] = build(admin, "refused", "narrow", "ERROR", hints)
    uuids["zoned"] = build(admin, "zoned", "narrow", availability_zone="nova")
    uuids["resized"] = build(admin, "resized", "narrow")
    post(admin, f"/servers/{uuids['resized']}/action", {"resize": {"flavorRef": "wide"}})
    wait_for_status(admin, uuids["resized"], "VERIFY_RESIZE")
    return uuids


def providers(admin):
    listed = get(admin, "/placement/resource_providers")["resource_providers"]
    return [f"/placement/resource_providers/{provider['uuid']}" for provider in listed]


def used_vcpus(admin):
    return sum(get(admin, f"{path}/usages")["usages"]["VCPU"] for path in providers(admin))


def everything(admin, uuids):
    """Return what the APIs show of the cloud, by path."""
    lists = ("servers/detail", "flavors/detail", "os-aggregates", "os-server-groups")
    parts = ("inventories", "traits", "aggregates", "allocations")
    paths = [
        *(f"{COMPUTE}/{name}" for name in (*lists, "os-migrations")),
        f"{COMPUTE}/os-services?binary=nova-compute",  # the others register anew at each start
        *(f"{provider}/{part}" for provider in providers(admin) for part in parts),
        "/image/v2/images",
        f"/kilonova/v1/explain/{uuids['refused']}",
    ]
    return {path: get(admin, path) for path in paths}


def cut_to(old, new):
    """Return ``new`` without the keys that were added since ``old``, and with its volatile ones."""
    if isinstance(old, dict) and isinstance(new, dict):
        kept = old.keys() & new.keys()
        return {key: old[key] if key in VOLATILE else cut_to(old[key], new[key]) for key in kept}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def test_state_folder_of_the_release_is_whole(release, up, services, tmp_path):
    state = tmp_path / "state"
    with up(release, state, "--hosts", 3) as admin:
        uuids = populate(admin)
        before, token = everything(admin, uuids), admin.headers["X-Auth-Token"]
    assert len(before[f"{COMPUTE}/servers/detail"]["servers"]) == 6

    with up(sys.executable, state) as admin:
        admin.headers["X-Auth-Token"] = token
        assert cut_to(before, everything(admin, uuids)) == before

        assert used_vcpus(admin) == 4 + 1 + 4  # the resize holds both of its flavors
        post(admin, f"/servers/{uuids['resized']}/action", {"confirmResize": None})
        wait_for_status(admin, uuids["resized"], "ACTIVE")
        assert used_vcpus(admin) == 4 + 4
        build(admin, "still refused", "narrow", "ERROR", {"group": uuids["group"]})
        build(admin, "new", "wide", availability_zone="nova")

    audit = services.run("audit", "--state-dir", state)
    assert audit.returncode == 0, audit.stdout + audit.stderr

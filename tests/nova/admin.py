"""What an administrator does and sees, through Nova's API and Placement's."""

import time
from collections import Counter, defaultdict

import httpx

from tests.support.clouds import new_uuid

TIMEOUT = 180
ENDED = {"finished", "confirmed", "reverted", "completed", "done", "error", "failed"}


def until(look):
    """Like the harness's ``wait_until``, but slow enough to leave nova-api some time."""
    deadline = time.monotonic() + TIMEOUT
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {TIMEOUT} s"
        time.sleep(0.3)
    return seen


def host_of(server):
    return server["OS-EXT-SRV-ATTR:host"]


def has_outcome(server):
    """Nova stores the status ERROR before it stores the fault."""
    return "fault" in server if server["status"] == "ERROR" else server["status"] != "BUILD"


class Admin:
    def __init__(self, client, compute_url, placement_url, release):
        """``client`` is an ``httpx.Client`` that sends a token."""
        self._client, self._compute_url, self._placement_url = client, compute_url, placement_url
        self._versions = {
            "OpenStack-API-Version": f"compute {release.compute_api}, "
            f"placement {release.placement_api}"
        }

    def compute(self, method, path, body=None):
        return self._send(method, self._compute_url + path, body)

    def placement(self, path):
        return self._send("GET", self._placement_url + path)

    def reaches(self, url):
        try:
            return self._client.get(url).is_success
        except httpx.ConnectError:
            return False

    def flavor(self, vcpus):
        sizes = {"name": new_uuid(), "vcpus": vcpus, "ram": 512 * vcpus, "disk": vcpus}
        return self.compute("POST", "/flavors", {"flavor": sizes})["flavor"]["id"]

    def group(self, policy):
        body = {"server_group": {"name": policy, "policy": policy}}
        return self.compute("POST", "/os-server-groups", body)["server_group"]["id"]

    def zone(self, name):
        body = {"aggregate": {"name": name, "availability_zone": name}}
        return self.compute("POST", "/os-aggregates", body)["aggregate"]["id"]

    def add_host(self, aggregate, host):
        self.compute("POST", f"/os-aggregates/{aggregate}/action", {"add_host": {"host": host}})

    def start_boot(self, flavor, count=1, group=None, **more):
        """Return the name with which the servers' names begin."""
        name = new_uuid()
        server = {"name": name, "flavorRef": flavor, "imageRef": new_uuid(), "networks": "none"}
        hints = {"group": group} if group else {}
        body = {"server": server | {"min_count": count, **more}, "os:scheduler_hints": hints}
        self.compute("POST", "/servers", body)
        return name

    def booted(self, name, status="ACTIVE"):
        listed = until(lambda: self.compute("GET", f"/servers?name={name}")["servers"])
        return [self.settled(server, status) for server in listed]

    def boot(self, flavor, count=1, **more):
        servers = self.booted(self.start_boot(flavor, count, **more))
        assert len(servers) == count
        return servers

    def refusal(self, flavor, **more):
        [server] = self.booted(self.start_boot(flavor, **more), "ERROR")
        self.delete(server)
        return server["fault"]["message"]

    def act(self, server, action, arguments=None, status="ACTIVE"):
        self.compute("POST", f"/servers/{server['id']}/action", {action: arguments})
        # A move goes on after the server's task has ended: an evacuation sets the host last.
        path = f"/os-migrations?instance_uuid={server['id']}"
        until(lambda: {move["status"] for move in self.compute("GET", path)["migrations"]} <= ENDED)
        return self.settled(server, status)

    def settled(self, server, status):
        def at_rest():
            now = self.compute("GET", f"/servers/{server['id']}")["server"]
            busy = now["OS-EXT-STS:task_state"] or not has_outcome(now)
            # A confirmation has no task state, and an offload has none at first.
            return not busy and now["status"] in (status, "ERROR", "ACTIVE") and now

        now = until(at_rest)
        assert now["status"] == status, now.get("fault")
        return now

    def delete(self, server):
        path = f"/servers/{server['id']}"
        self.compute("DELETE", path)
        until(lambda: self._client.get(self._compute_url + path).status_code == 404)

    def set_service(self, host, **changes):
        [service] = self.compute("GET", f"/os-services?host={host}")["services"]
        self.compute("PUT", f"/os-services/{service['id']}", changes)

    def mapped_hosts(self):
        """Return the hosts that have been discovered, which are the hypervisors that Nova lists."""
        listed = self.compute("GET", "/os-hypervisors")["hypervisors"]
        return {each["hypervisor_hostname"] for each in listed}

    def stocked_nodes(self):
        listed = self.placement("/resource_providers?resources=VCPU:1&required=COMPUTE_NODE")
        return {provider["name"] for provider in listed["resource_providers"]}

    def books(self):
        """Read all that Placement's API shows of providers and consumers, generations included."""
        books = {}
        for provider in self.placement("/resource_providers")["resource_providers"]:
            path = f"/resource_providers/{provider['uuid']}"
            books[path] = provider["name"], provider["generation"], provider["parent_provider_uuid"]
            for part in ("inventories", "allocations", "usages"):
                books[f"{path}/{part}"] = self.placement(f"{path}/{part}")
            for part in ("traits", "aggregates"):
                books[f"{path}/{part}"] = sorted(self.placement(f"{path}/{part}")[part])
            for consumer in books[f"{path}/allocations"]["allocations"]:
                books[consumer] = self.placement(f"/allocations/{consumer}")
        return books

    def claimed_vcpus(self):
        """Return what each consumer holds on each node, by Placement."""
        claims = defaultdict(Counter)
        for provider in self.placement("/resource_providers")["resource_providers"]:
            held = self.placement(f"/resource_providers/{provider['uuid']}/allocations")
            for consumer, claim in held["allocations"].items():
                claims[consumer][provider["name"]] += claim["resources"]["VCPU"]
        return claims

    def running_vcpus(self):
        """Return the same by Nova, for the active servers."""
        servers = self.compute("GET", "/servers/detail?status=ACTIVE")["servers"]
        return {each["id"]: {host_of(each): each["flavor"]["vcpus"]} for each in servers}

    def _send(self, method, url, body=None):
        reply = self._client.request(method, url, json=body, headers=self._versions)
        assert reply.is_success, f"{method} {url}: {reply.text}"
        return reply.json() if reply.content else None

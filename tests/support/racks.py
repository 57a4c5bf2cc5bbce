"""Bare metal for tests: an operator's hands on a Bare Metal API, and an agent that manages it."""

import contextlib
from dataclasses import replace

import httpx
from kilonova.compute.agent import serve_agent, stored_identity
from kilonova.compute.drivers.ironic import IronicDriver
from kilonova.providers import Provider
from kilonova.rpc import Context
from kilonova.rpc.levels import Levels
from kilonova.settings.sections.ironic import IronicSettings
from kilonova.store import schema
from kilonova.store.inventory.trees import UpdateTrees
from kilonova.testing import eventually

from tests.support.clouds import flavor

SIZES = {"cpus": 4, "memory_mb": "16384", "local_gb": 100}


def whole(resource_class, **specs):
    """A flavor that asks for one node of a class, and for nothing else."""
    zeros = {f"resources:{name}": "0" for name in ("VCPU", "MEMORY_MB", "DISK_GB")}
    return flavor(specs=zeros | {f"resources:{resource_class}": "1"} | specs)


class Rack:
    def __init__(self, http, url):
        self.http, self.url = http, f"{url}/v1/nodes"

    async def call(self, method, path, body=None):
        async def unlocked():
            headers = {"X-OpenStack-Ironic-API-Version": "1.46"}
            reply = await self.http.request(method, self.url + path, json=body, headers=headers)
            return None if reply.status_code == 409 else reply

        reply = await eventually(unlocked)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    async def reach(self, node, **fields):
        async def there():
            shown = await self.call("GET", f"/{node}")
            return fields.items() <= shown.items() and not shown["reservation"] and shown

        return await eventually(there)

    async def move(self, node, target, state):
        await self.call("PUT", f"/{node}/states/provision", {"target": target})
        await self.reach(node, provision_state=state)

    async def set(self, node, **fields):
        patch = [{"op": "add", "path": f"/{k}", "value": v} for k, v in fields.items()]
        await self.call("PATCH", f"/{node}", patch)

    async def enrol(self, resource_class=None, **fields):
        """Return the UUID of a new node that is ready for a server."""
        body = {"driver": "fake-hardware", "resource_class": resource_class, **fields}
        node = (await self.call("POST", "", body))["uuid"]
        await self.move(node, "manage", "manageable")
        await self.call("PUT", f"/{node}/states/power", {"target": "power off"})
        await self.reach(node, power_state="power off")
        await self.move(node, "provide", "available")
        return node

    async def empty(self):
        while nodes := (await self.call("GET", ""))["nodes"]:
            for node in nodes:
                await self.call("PUT", f"/{node['uuid']}/maintenance", {})
                await self.call("DELETE", f"/{node['uuid']}")


class Wire(httpx.AsyncBaseTransport):
    """Records what the driver asks. ``tamper`` may replace an answer, or raise."""

    def __init__(self, inner):
        self.inner, self.requests, self.tamper = inner, [], None

    async def handle_async_request(self, request):
        self.requests.append(request)
        response = await self.inner.handle_async_request(request)
        await response.aread()
        return (self.tamper and self.tamper(request, response)) or response

    async def aclose(self):
        await self.inner.aclose()


class Site:
    """A cloud, a rack, and an agent between them that reports only when it is told to."""

    def __init__(self, cloud, rack, transport, **options):
        self.cloud, self.rack, self.wire = cloud, rack, Wire(transport)
        self.options = IronicSettings(api_retry_interval=0.1, **options)
        self._running = contextlib.AsyncExitStack()

    async def start(self, name="rack"):
        await self.stop()
        cloud = self.cloud
        own = {"host": name, "update_resources_interval": -1}
        default = cloud.settings.default.model_copy(update=own)
        settings = cloud.settings.model_copy(update={"default": default, "ironic": self.options})
        self.driver = IronicDriver(settings, self.wire)
        identity = stored_identity(default.state_path)
        self.tracker = await self._running.enter_async_context(
            serve_agent(settings, cloud.transport, Levels(settings), self.driver, identity, name)
        )

    async def stop(self):
        await self._running.aclose()

    async def report(self):
        await self.tracker.report(Context())
        assert not self.tracker.problems

    async def providers(self):
        return {row.uuid: row for row in await self.cloud.rows(schema.providers.select())}

    async def offers(self, node):
        """Return the total and the reserve of each class."""
        inventories = (await self.providers())[node].inventories
        return {name: (each.total, each.reserved) for name, each in inventories.items()}

    async def add_operator_trait(self, node, trait):
        stored = Provider(*(await self.providers())[node])
        edited = replace(stored, traits=stored.traits | {trait})
        await self.cloud.store.write(UpdateTrees(stored.host_uuid, [edited], {}))

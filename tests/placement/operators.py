"""The Placement requests that tests build their fleets with. This needs no stock Placement."""

from tests.support.api import at
from tests.support.clouds import new_uuid

LATEST = at("placement latest")


def holding(allocations, generation=None):
    return {
        "allocations": {uuid: {"resources": amounts} for uuid, amounts in allocations.items()},
        "project_id": "project",
        "user_id": "user",
        "consumer_generation": generation,
        "consumer_type": "INSTANCE",
    }


class Operator:
    """``client`` is an admin's ``httpx.AsyncClient``."""

    def __init__(self, client):
        self._client = client

    async def send(self, method, path, body=None):
        return await self._client.request(method, f"/placement{path}", json=body, headers=LATEST)

    async def ok(self, method, path, body=None):
        reply = await self.send(method, path, body)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    async def provider(self, name, parent=None, **totals):
        body = {"name": name, "parent_provider_uuid": parent}
        uuid = (await self.ok("POST", "/resource_providers", body))["uuid"]
        if totals:
            await self.stock(uuid, **totals)
        return uuid

    async def generation(self, uuid):
        return (await self.ok("GET", f"/resource_providers/{uuid}"))["generation"]

    async def restock(self, uuid, **totals):
        """Return the body that would give a provider these totals."""
        return {
            "resource_provider_generation": await self.generation(uuid),
            "inventories": {name: {"total": total} for name, total in totals.items()},
        }

    async def stock(self, uuid, **totals):
        body = await self.restock(uuid, **totals)
        await self.ok("PUT", f"/resource_providers/{uuid}/inventories", body)

    async def claim(self, allocations, consumer=None, generation=None):
        path = f"/allocations/{consumer or new_uuid()}"
        return await self.send("PUT", path, holding(allocations, generation))

    async def candidates(self, query):
        return await self.ok("GET", f"/allocation_candidates?{query}")

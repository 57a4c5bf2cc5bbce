"""The requests that Nova's report client makes for one host, with a check of each answer.

The paths and microversions, and the order within each task, are those of Nova 34.0.0.
"""

import random
import time
import uuid
from collections.abc import Awaitable, Callable

import orjson

from .fleet import FLAVORS, Json
from .http_client import HttpConnection
from .placements import Placement
from .replies import WrongRun

# The resource tracker runs every 60 s, and reads its provider again every 300 s.
PERIODS_PER_REFRESH = 5
TRAIT = "HW_CPU_X86_AESNI"
OWNER = {"project_id": "project", "user_id": "user"}
GENERATION = "resource_provider_generation"


class Node:
    """What Placement should hold for one host."""

    def __init__(self, fleet: Json, host: Json, aggregates: set[str]) -> None:
        self.name, self.uuid = host["name"], host["uuid"]
        self.inventories: Json = host["inventories"]
        self.traits = set(host["traits"])
        self.aggregates = aggregates
        self.held = {each["uuid"]: fleet["flavors"][each["flavor"]] for each in host["instances"]}

    @classmethod
    def all_of(cls, fleet: Json) -> list["Node"]:
        members = {each["uuid"]: set(each["hosts"]) for each in fleet["aggregates"]}
        return [
            cls(fleet, host, {uuid for uuid, names in members.items() if host["name"] in names})
            for host in fleet["hosts"]
        ]


class ReportClient:
    """Asks what a nova-compute and its conductor would, one request after another."""

    def __init__(self, placement: Placement, seed: int) -> None:
        self._placement = placement
        # Clients in step would send equal requests together, which kilonova answers more cheaply.
        self._rng = random.Random(seed)
        self.connection = HttpConnection(placement.url)
        self.seconds: list[float] = []  # of each request

    async def quiet(self, node: Node) -> None:
        """Five minutes of a host on which nothing happens."""
        await self._in_any_order(node)

    async def busy(self, node: Node) -> None:
        """The same, with an edit of the inventory and traits, and the life of one server."""
        await self._in_any_order(node, self._edit_provider, self._build_resize_and_delete)

    async def _in_any_order(self, node: Node, *parts: Callable[[Node], Awaitable[None]]) -> None:
        quiet = (self._refresh, *[self._track_resources] * PERIODS_PER_REFRESH)
        for part in self._rng.sample([*quiet, *parts], len(quiet) + len(parts)):
            await part(node)

    async def _track_resources(self, node: Node) -> None:
        await self._read_holders(node)  # to find the claims of deleted instances
        await self._read_holders(node)  # in case the driver reshapes its providers

    async def _build_resize_and_delete(self, node: Node) -> None:
        server, migration = str(uuid.uuid4()), str(uuid.uuid4())
        await self._claim(node, server, "small")
        await self._read_holders(node)
        await self._read_consumer(node, server)  # for the driver, as it starts the guest
        await self._move_claim(node, server, migration)  # a resize on the same host
        await self._claim(node, server, "medium")
        await self._release(node, migration)
        await self._release(node, server)
        await self._read_holders(node)

    async def _refresh(self, node: Node) -> None:
        path = f"/resource_providers/{node.uuid}"
        tree = await self._send("GET", f"/resource_providers?in_tree={node.uuid}", "1.14")
        self._expect([each["name"] for each in tree["resource_providers"]], [node.name])
        self._check_inventories(node, await self._send("GET", f"{path}/inventories", "1.0"))
        found = await self._send("GET", f"{path}/aggregates", "1.19")
        self._expect(set(found["aggregates"]), node.aggregates)
        self._expect(set((await self._send("GET", f"{path}/traits", "1.6"))["traits"]), node.traits)
        query = f"member_of=in:{','.join(node.aggregates)}&required=MISC_SHARES_VIA_AGGREGATE"
        sharing = await self._send("GET", f"/resource_providers?{query}", "1.18")
        self._expect(sharing["resource_providers"], [])

    async def _edit_provider(self, node: Node) -> None:
        path, memory = f"/resource_providers/{node.uuid}", node.inventories["MEMORY_MB"]
        edited = memory | {"reserved": memory["reserved"] ^ 1024}
        node.inventories = node.inventories | {"MEMORY_MB": edited}
        node.traits ^= {TRAIT}

        body = {GENERATION: await self._read_holders(node), "inventories": node.inventories}
        stored = await self._send("PUT", f"{path}/inventories", "1.26", body)
        self._check_inventories(node, stored)
        known = await self._send("GET", f"/traits?name=in:{','.join(node.traits)}", "1.6")
        self._expect(set(known["traits"]), node.traits)
        body = {GENERATION: stored[GENERATION], "traits": list(node.traits)}
        stored = await self._send("PUT", f"{path}/traits", "1.6", body)
        self._expect(set(stored["traits"]), node.traits)

    async def _claim(self, node: Node, server: str, flavor: str) -> None:
        await self._read_consumer(node, server)
        node.held[server] = FLAVORS[flavor]
        await self._send("PUT", f"/allocations/{server}", "1.36", _claim(node, server, None))

    async def _move_claim(self, node: Node, server: str, migration: str) -> None:
        await self._read_consumer(node, server)  # by the conductor, and again by the client
        generations = {each: await self._read_consumer(node, each) for each in (server, migration)}
        node.held[migration] = node.held.pop(server)
        body = {each: _claim(node, each, generation) for each, generation in generations.items()}
        await self._send("POST", "/allocations", "1.28", body)

    async def _release(self, node: Node, consumer: str) -> None:
        generation = await self._read_consumer(node, consumer)
        del node.held[consumer]
        body = _claim(node, consumer, generation)
        await self._send("PUT", f"/allocations/{consumer}", "1.28", body)

    async def _read_holders(self, node: Node) -> int:
        """Check every claim on a node, and return its generation."""
        found = await self._send("GET", f"/resource_providers/{node.uuid}/allocations", "1.0")
        self._expect(_resources(found), node.held)
        return int(found[GENERATION])

    async def _read_consumer(self, node: Node, consumer: str) -> int | None:
        """Check a consumer's claim, and return its generation."""
        found = await self._send("GET", f"/allocations/{consumer}", "1.28")
        self._expect(_resources(found), _resources(_claim(node, consumer, None)))
        generation: int | None = found.get("consumer_generation")
        return generation

    def _check_inventories(self, node: Node, answer: Json) -> None:
        found = {
            name: {field: each[field] for field in ("total", "reserved", "allocation_ratio")}
            for name, each in answer["inventories"].items()
        }
        self._expect(found, node.inventories)

    def _expect(self, found: object, expected: object) -> None:
        if found != expected:
            raise WrongRun(f"{self._placement.name} answered {found}, and not {expected}")

    async def _send(self, method: str, path: str, version: str, body: Json | None = None) -> Json:
        headers = {
            "X-Auth-Token": self._placement.token,
            "OpenStack-API-Version": f"placement {version}",
            "Accept": "application/json",
        }
        if body:
            headers["Content-Type"] = "application/json"
        began, content = time.perf_counter(), orjson.dumps(body) if body else b""
        status, content = await self.connection.request(method, path, headers, content)
        self.seconds.append(time.perf_counter() - began)
        if status not in (200, 204):
            raise WrongRun(
                f"{self._placement.name} answered {method} {path} with {content[:500]!r}"
            )
        answer: Json = orjson.loads(content) if content else {}
        return answer


def _claim(node: Node, consumer: str, generation: int | None) -> Json:
    """Return the body that gives a consumer what it should hold, which may be nothing."""
    held = {node.uuid: {"resources": node.held[consumer]}} if consumer in node.held else {}
    return {"allocations": held, "consumer_generation": generation, **OWNER}


def _resources(answer: Json) -> Json:
    return {key: each["resources"] for key, each in answer["allocations"].items()}

"""An endpoint that the bus tests serve."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kilonova.objects import Flavor, RequestSpec
from kilonova.objects.errors import Conflict, NoValidHost
from kilonova.rpc import Context, current_request_id, rpc_method
from oslo_messaging import Target


@dataclass(frozen=True)
class Shelf:
    traits: frozenset[str]
    sizes: Mapping[str, int]


class Crowded(Conflict):
    def __init__(self, host, guests):
        super().__init__(f"{host} has {guests} guests")


class Desk:
    target = Target(version="2.3")

    def __init__(self):
        self.notes = []
        self.release = asyncio.Event()

    @rpc_method
    async def echo(self, context: Context, value: Any):
        return value

    @rpc_method
    async def note(self, context: Context, value: Any):
        self.notes.append(value)

    @rpc_method
    async def hold(self, context: Context, value: Any = None):
        self.notes.append(value)
        await self.release.wait()
        return value

    @rpc_method
    async def watch(self, context: Context):
        """Hands the test a way to ask whether the caller has given up."""
        await self.hold(context, context.has_given_up)

    @rpc_method
    async def nap(self, context: Context, seconds: float):
        await asyncio.sleep(seconds)
        return "rested"

    @rpc_method
    async def stock(self, context: Context, shelf: Shelf, count: int = 1):
        self.notes.append(shelf)
        return shelf

    @rpc_method
    async def whoami(self, context: Context):
        self.notes.append(context)
        return current_request_id.get()

    @rpc_method
    async def fail(self, context: Context, how: str):
        raise {
            "full": NoValidHost("all 3 hosts are full"),
            "crowded": Crowded("host1", 9),
            "bug": ZeroDivisionError("oops"),
        }[how]

    async def unmarked(self, context):
        self.notes.append("unmarked")


def small_spec():
    return RequestSpec.for_build(
        instance_uuid="5bf20614-0000-4000-8000-000000000001",
        flavor=Flavor(name="small", vcpus=1, memory_mb=2048, root_gb=20),
        project_id="project",
        user_id="user",
    )

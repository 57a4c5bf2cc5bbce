"""Answers every `select_destinations` with one stored result. Arguments: CONFIG RESULT."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import uvloop
from kilonova.rpc import Context, RpcServer, open_transport, rpc_method
from kilonova.settings import Settings, load_settings
from oslo_messaging import Target


class CannedScheduler:
    """An endpoint that gives every call the same result."""

    target = Target(version="4.5")

    def __init__(self, result: Any) -> None:
        self._result = result

    @rpc_method
    async def select_destinations(
        self,
        context: Context,
        spec_obj: Any,
        instance_uuids: Any,
        return_objects: bool,
        return_alternates: bool,
    ) -> Any:
        return self._result


async def serve(settings: Settings, endpoint: CannedScheduler) -> None:
    async with (
        open_transport(settings) as transport,
        RpcServer(transport, [endpoint], topic="scheduler"),
    ):
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    config, result = map(Path, sys.argv[1:])
    uvloop.run(serve(load_settings([config]), CannedScheduler(json.loads(result.read_text()))))

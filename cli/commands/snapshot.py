"""``kilonova snapshot``: write a fleet file from a running cloud."""

import asyncio
import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http.client import responses

from ...bridge.nova_db.hardware import read_nova_hardware
from ...fleet.snapshot import Get, Hardware, Unread, replacing, take_snapshot
from ...runtime.progress import progress
from ...settings import Settings
from ...text import printable
from ..remote import NoSuchService, Remote, RemoteError, RemoteService, connect


async def snapshot(arguments: Namespace, settings: Settings) -> None:
    path, concurrency = arguments.output, arguments.concurrency
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency))
    with replacing(path) as write:
        hardware = await _from_nova(settings) if arguments.config_file else None
        async with connect(arguments.os_cloud) as cloud:
            taken = await take_snapshot(_getter(cloud), concurrency, progress, hardware)
        fleet = write(taken)
    counts = {
        "hosts": len(fleet.hosts),
        "providers": len(fleet.pools) + sum(len(host.providers) for host in fleet.hosts),
        "servers": sum(len(host.instances) for host in fleet.hosts),
        "other_consumers": len(fleet.consumers),
        "aggregates": len(fleet.aggregates),
        "flavors": len(fleet.flavors),
    }
    if arguments.json:
        gaps = {"unread": taken.unread, "changed": taken.changed}
        print(json.dumps({"output": str(path), **counts, **gaps}, indent=2))
        return
    for line in taken.unread:
        print(f"Not read: {line}", file=sys.stderr)
    for line in taken.changed:
        print(f"Changed: {line}", file=sys.stderr)
    summary = ", ".join(
        f"{count:,} {what.replace('_', ' ')[: -1 if count == 1 else None]}"
        for what, count in counts.items()
    )
    print(printable(f"Wrote {path}: {summary}."))
    print(printable(f"Start its twin with: kilonova up --fleet {shlex.quote(str(path))}"))


async def _from_nova(settings: Settings) -> Hardware:
    nodes, unread = await read_nova_hardware(settings)
    return Hardware(nodes, settings.pci.alias, unread=unread)


async def _service(cloud: Remote, kind: str, version: str) -> RemoteService:
    if kind != "kilonova":
        return await cloud.service(kind, version)
    # Beside a Nova, kilonova serves these routes too, but knows nothing of the pinnings.
    root, found, _ = (await cloud.service("compute")).url.rpartition("/compute/v2.1")
    if not found:
        raise NoSuchService("The cloud is not a kilonova.")
    return RemoteService(cloud.region, kind, f"{root}/kilonova/v1")


def _getter(cloud: Remote) -> Get:
    services: dict[tuple[str, str], RemoteService] = {}

    async def get(kind: str, path: str, version: str, query: Mapping[str, str]) -> object:
        try:
            if (kind, version) not in services:
                services[kind, version] = await _service(cloud, kind, version)
            return await services[kind, version].get(path, **query)
        except NoSuchService:
            raise Unread(f"the catalog has no {kind} service", 404) from None
        except RemoteError as error:
            # The cloud's own words name the provider, so a thousand refusals would all differ.
            status = error.status
            cause = f"{status} {responses.get(status, '')}".strip() if status else str(error)
            raise Unread(cause, status) from None

    return get

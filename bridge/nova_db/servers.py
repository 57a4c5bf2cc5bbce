"""Looking up Nova's servers with their RequestSpecs, for a scheduler that plans their moves.

The specs are large and seldom needed, so they are read when asked for, and are not mirrored.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Unavailable
from ...objects.messages.servers import MoveKind
from ...objects.network import NetworkMetadata, NetworkRequest, NetworkRequestList
from ...objects.primitives import Json, fields_of, with_fields
from ...settings import Settings, SettingsError
from ...store.engine.database import Database, cause_of
from ...store.queries.consumers import FindServers, ServerFacts, UnconfirmedMove, status_name
from . import source

_CELLS = """SELECT DISTINCT c.name, c.database_connection FROM host_mappings h
    JOIN cell_mappings c ON c.id = h.cell_id"""
_SPECS = "SELECT instance_uuid, spec FROM request_specs WHERE instance_uuid IN :uuids"
_MEMBERS = """SELECT g.uuid, m.instance_uuid FROM instance_groups g
    JOIN instance_group_member m ON m.group_id = g.id WHERE g.uuid IN :uuids"""
_MIGRATIONS = "SELECT uuid, instance_uuid FROM migrations WHERE deleted = 0 AND uuid IN :uuids"
_INSTANCES = """SELECT uuid, display_name, host, vm_state, task_state FROM instances
    WHERE deleted = 0 AND hidden IS NOT TRUE AND uuid IN :uuids"""
_PORTS = """SELECT instance_uuid, network_info FROM instance_info_caches
    WHERE deleted = 0 AND instance_uuid IN :uuids"""
_WAITING = """SELECT instance_uuid, migration_type, source_compute, dest_compute FROM migrations
    WHERE deleted = 0 AND status = 'finished' AND instance_uuid IN :uuids"""


@contextlib.asynccontextmanager
async def nova_servers(settings: Settings) -> AsyncIterator[FindServers | None]:
    """Yield the lookup, or None if no Nova is configured. Nothing connects until it is used."""
    if settings.api_database.connection is None:
        yield None
        return
    servers = _NovaServers(settings)
    try:
        yield servers.find
    finally:
        for database in servers.databases.values():
            await database.close()


class _NovaServers:
    """Reads servers from the cells' databases, and their requests from the API's."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.databases: dict[str | None, Database] = {}  # by a cell's URL; None is the API's

    async def find(self, consumer_uuids: Collection[str]) -> dict[str, ServerFacts]:
        try:
            return await self._find(consumer_uuids)
        except (SettingsError, sa.exc.DBAPIError) as error:
            raise Unavailable(f"Nova's servers cannot be read: {cause_of(error)}") from None

    async def _find(self, consumer_uuids: Collection[str]) -> dict[str, ServerFacts]:
        if None not in self.databases:
            self.databases[None] = source.api_database(self._settings)
        api, found = self.databases[None], dict[str, ServerFacts]()
        networks: dict[str, Json] = {}
        unreadable: Unavailable | None = None
        for name, url in await api.read(lambda connection: source.rows_of(connection, _CELLS)):
            if not (missing := set(consumer_uuids) - found.keys()):
                break
            if url not in self.databases:
                self.databases[url] = source.cell_database(self._settings, name, url)
            try:
                read = functools.partial(_in_cell, missing)
                servers, attached = await self.databases[url].snapshot(read)
                found, networks = found | servers, networks | attached
            except Unavailable as error:  # which matters only if no other cell has them
                unreadable = error
        if unreadable and len(found) < len(consumer_uuids):
            raise unreadable
        specs = await api.snapshot(functools.partial(_specs, {s.uuid for s in found.values()}))
        specs = {uuid: with_fields(spec, **networks.get(uuid, {})) for uuid, spec in specs.items()}
        return {key: replace(s, request_spec=specs.get(s.uuid)) for key, s in found.items()}


async def _in_cell(
    uuids: set[str], connection: AsyncConnection
) -> tuple[dict[str, ServerFacts], dict[str, Json]]:
    """Return the servers by consumer, and by server the fields that name its networks."""
    owners = {uuid: uuid for uuid in uuids} | dict(await _rows(connection, _MIGRATIONS, uuids))
    instances = await _rows(connection, _INSTANCES, set(owners.values()))
    resized = {row.uuid for row in instances if row.vm_state == "resized"}
    waiting = {
        uuid: UnconfirmedMove(MoveKind.COLD if kind == MoveKind.COLD else MoveKind.RESIZE, *ends)
        for uuid, kind, *ends in await _rows(connection, _WAITING, resized)
    }
    servers = {
        uuid: ServerFacts(
            uuid,
            name or uuid,
            status_name(str(state)),
            task is not None or (uuid in resized and uuid not in waiting),
            None,
            waiting.get(uuid),
            host,
        )
        for uuid, name, host, state, task in instances
    }
    return (
        {consumer: servers[uuid] for consumer, uuid in owners.items() if uuid in servers},
        {uuid: _networks(text) for uuid, text in await _rows(connection, _PORTS, servers)},
    )


def _networks(network_info: str | None) -> Json:
    """Return the fields that Nova adds to a moving server's spec, and never stores."""
    if not (ports := orjson.loads(network_info or "[]")):
        return {}
    about = [(port.get("network") or {}).get("meta") or {} for port in ports]
    physnets = set(filter(None, (each.get("physical_network") for each in about)))
    requests = NetworkRequestList(objects=[NetworkRequest(port_id=port["id"]) for port in ports])
    return {
        "requested_networks": requests.obj_to_primitive(),
        # In a move, Nova takes every server with a port to be on a tunneled network.
        "network_metadata": NetworkMetadata(physnets=physnets, tunneled=True).obj_to_primitive(),
    }


async def _specs(uuids: set[str], connection: AsyncConnection) -> dict[str, Json]:
    """Return the stored specs, each with its group's present members, which Nova does not store."""
    specs = {uuid: orjson.loads(text) for uuid, text in await _rows(connection, _SPECS, uuids)}
    groups = {u: group for u, s in specs.items() if (group := fields_of(s).get("instance_group"))}
    members: defaultdict[str, list[str]] = defaultdict(list)
    wanted = {fields_of(group).get("uuid", "") for group in groups.values()}
    for group_uuid, member in await _rows(connection, _MEMBERS, wanted):
        members[group_uuid].append(member)
    for uuid, group in groups.items():
        listed = members[fields_of(group).get("uuid", "")]  # none, if the group was deleted
        current = with_fields(group, members=listed) if listed else None
        specs[uuid] = with_fields(specs[uuid], instance_group=current)
    return specs


async def _rows(connection: AsyncConnection, sql: str, uuids: Collection[str]) -> list[Any]:
    query = sa.text(sql).bindparams(sa.bindparam("uuids", expanding=True))
    return list(await connection.execute(query, {"uuids": list(uuids)})) if uuids else []

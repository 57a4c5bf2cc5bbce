"""What must be true of a cloud that has come to rest. Each function returns what is not."""

from collections import Counter

import sqlalchemy as sa
from kilonova.store import schema
from kilonova.store.audit.checks import audit

_ENDED_MOVES = {"confirmed", "reverted", "completed", "done", "cancelled", "error"}


async def audit_faults(cloud):
    return [f"{fault.check} {fault.uuid}: {fault.message}" for fault in await audit(cloud.store)]


async def unended_requests(workload):
    """Every request has a stated result, and a failure has its reason."""
    cloud, problems = workload.cloud, []
    servers = {row.uuid: row for row in await _select(cloud, schema.servers)}
    moves = {row.uuid: row for row in await _select(cloud, schema.migrations)}
    problems += [f"The server {uuid} was lost." for uuid in workload.built if uuid not in servers]
    problems += [f"The move {uuid} was lost." for uuid in workload.moved if uuid not in moves]
    for uuid in workload.deleted:
        if servers[uuid].status != "DELETED":
            problems.append(f"The server {uuid} was deleted, but is {servers[uuid].status}.")
    for uuid, row in servers.items():
        if row.status not in ("ACTIVE", "DELETED") and not (row.status == "ERROR" and row.fault):
            problems.append(f"The server {uuid} is left in {row.status}.")
    for uuid, row in moves.items():
        if row.status not in _ENDED_MOVES or (row.status == "error" and not row.fault):
            problems.append(f"The move {uuid} is left in {row.status}.")
    actions = schema.actions.c
    for row in await cloud.rows(sa.select(actions.name, actions.open_for)):
        if row.open_for:
            problems.append(f"The {row.name} of {row.open_for} never ended.")
    return problems


async def misplaced_guests(cloud, kept, running):
    """Compare the store with the guests that each host keeps, and with those that it runs."""
    servers, hosts = schema.servers.c, schema.hosts.c
    query = sa.select(servers.uuid, servers.status, hosts.name).where(
        hosts.uuid == servers.host_uuid
    )
    placed = {row.uuid: row for row in await cloud.rows(query)}
    problems = [
        f"{name} keeps the guest {uuid}, which is not its own."
        for name, guests in kept.items()
        for uuid in sorted(guests)
        if uuid not in placed or placed[uuid].name != name
    ]
    return problems + [
        f"The server {uuid} is ACTIVE on {row.name}, which does not run it."
        for uuid, row in placed.items()
        if row.status == "ACTIVE" and uuid not in running[row.name]
    ]


async def leaked_claims(cloud):
    """For when every server has been deleted."""
    holders = {row.consumer_uuid for row in await cloud.rows(schema.allocations.select())}
    return [f"{uuid} still holds a claim." for uuid in sorted(holders)]


async def move_results(cloud):
    return dict(Counter(row.status for row in await _select(cloud, schema.migrations)))


async def _select(cloud, table):
    return await cloud.rows(sa.select(table.c.uuid, table.c.status, table.c.fault))

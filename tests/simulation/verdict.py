"""What must be true of a cloud that has come to rest. Each function returns what is not."""

from collections import Counter

import sqlalchemy as sa
from kilonova.objects import SerializedSpec
from kilonova.store import schema
from kilonova.store.audit.checks import audit

from .workload import LIMITED, QUOTAS

_ENDED_MOVES = {"confirmed", "reverted", "completed", "done", "cancelled", "error"}


async def audit_faults(cloud):
    """This holds at any moment: the audit passes, and no project is past its quotas."""
    problems = [f"{each.check} {each.uuid}: {each.message}" for each in await audit(cloud.store)]
    servers = schema.servers.c
    query = sa.select(servers.request_spec).where(
        servers.project_id == LIMITED, servers.status != "DELETED"
    )
    cores = [
        SerializedSpec.from_json(row[0]).view().flavor.vcpus for row in await cloud.rows(query)
    ]
    if len(cores) > QUOTAS["instances"] or sum(cores) > QUOTAS["cores"]:
        problems.append(f"A project is past its quotas, with servers of {cores} cores.")
    return problems


async def unended_requests(workload):
    """Every request has a stated result, and a failure has its reason."""
    cloud, problems = workload.cloud, [*workload.bad_plans]
    servers = {row.uuid: row for row in await _select(cloud, schema.servers)}
    moves = {row.uuid: row for row in await cloud.rows(schema.migrations.select())}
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
        if row.destination and row.requested_host not in (None, row.destination.host):
            problems.append(f"The move {uuid} to {row.requested_host} went to another host.")
    actions = schema.actions.c
    for row in await cloud.rows(sa.select(actions.name, actions.open_for)):
        if row.open_for:
            problems.append(f"The {row.name} of {row.open_for} never ended.")
    stored = await _stored_requests(cloud)
    return problems + [
        f"The request {each} was accepted, and is stored {stored[each]} times."
        for each in workload.tasks
        if stored[each] != 1
    ]


async def untrue_refusals(workload):
    """For a run in which no request came twice, as its second copy may be accepted."""
    stored = await _stored_requests(workload.cloud)
    return [
        f"The request {each} was refused, but stored." for each in workload.refused if stored[each]
    ]


async def misplaced_guests(cloud, kept, running):
    """Compare the store with the guests that each host keeps, and with those that it runs."""
    servers, hosts = schema.servers.c, schema.hosts.c
    query = sa.select(servers.uuid, servers.status, servers.state, hosts.name).where(
        hosts.uuid == servers.host_uuid
    )
    placed = {row.uuid: row for row in await cloud.rows(query)}
    problems = [
        f"{name} keeps the guest {uuid}, which is not its own."
        for name, guests in kept.items()
        for uuid in sorted(guests)
        if uuid not in placed or placed[uuid].name != name
    ]
    for uuid, row in placed.items():
        found = "running" if uuid in running[row.name] else "halted"
        found = found if uuid in kept[row.name] else "missing"
        if row.status == "ACTIVE" and found != ("halted" if row.state else "running"):
            state = row.state or "ACTIVE"
            problems.append(
                f"The server {uuid} is {state} on {row.name}, but its guest is {found}."
            )
    return problems


async def leaked_pinnings(cloud):
    """For when every server has been deleted, and its host has checked its guests since."""
    held = [each for row in await cloud.rows(schema.pinnings.select()) for each in row.held]
    return [f"{each.server_uuid} still has a pinning." for each in held]


async def leaked_claims(cloud):
    """For when every server has been deleted."""
    holders = {row.consumer_uuid for row in await cloud.rows(schema.allocations.select())}
    return [f"{uuid} still holds a claim." for uuid in sorted(holders)]


async def move_results(cloud):
    return dict(Counter(row.status for row in await _select(cloud, schema.migrations)))


async def _stored_requests(cloud):
    return Counter(row[0] for row in await cloud.rows(sa.select(schema.actions.c.request_id)))


async def _select(cloud, table):
    return await cloud.rows(sa.select(table.c.uuid, table.c.status, table.c.fault))

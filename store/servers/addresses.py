"""The addresses of guests on simulated hosts, from the ranges that are kept for documentation.

There are 762 such IPv4 addresses. A guest gets the first free one of a few that its UUID picks.
Without one, it has an IPv6 address that is made from its UUID, and so needs no record.
"""

from ipaddress import IPv6Network
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import Status
from .. import schema
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import Server, Step

_IPV4_PREFIXES = ("192.0.2", "198.51.100", "203.0.113")  # RFC 5737
_IPV6 = IPv6Network("2001:db8::/32")  # RFC 3849
_CHOICES = 8
_TAKEN = "addresses"
_TAKEN_AMONG = sa.select(schema.servers.c.address).where(
    schema.servers.c.address.in_(sa.bindparam("wanted", expanding=True)),
    schema.servers.c.status != Status.DELETED,
)


def declare(prefetch: Prefetch) -> None:
    """Ask which addresses are taken, of those that the guests being spawned might get."""
    prefetch.followups.add(_find_taken)


def choose(unit: UnitOfWork, server: Server) -> str | None:
    """Return the IPv4 address for a guest that has just been spawned, if it is to have one."""
    if not _needs_one(unit, server):
        return server.address
    taken = unit.sums[_TAKEN]
    free = (a for a in _choices(server) if not (taken[a] or unit.servers.where("address", a)))
    return next(free, None)


def address_of(server_uuid: str, ipv4: str | None) -> str:
    """Return the address of a server that runs on a simulated host, given its stored one."""
    return ipv4 or str(_IPV6[UUID(server_uuid).int % _IPV6.num_addresses])


def mac_address_of(server: Server) -> str:
    """Return a locally administered MAC address, made from the server's UUID."""
    return "02:" + UUID(server.uuid).bytes[-5:].hex(":")


def _needs_one(unit: UnitOfWork, server: Server) -> bool:
    host = unit.hosts.get(server.host_uuid)
    return bool(host and host.hypervisor.is_simulated and server.address is None)


def _choices(server: Server) -> list[str]:
    number, choices = UUID(server.uuid).int, []
    for _ in range(_CHOICES):
        number, index = divmod(number, 254 * len(_IPV4_PREFIXES))
        choices.append(f"{_IPV4_PREFIXES[index // 254]}.{index % 254 + 1}")
    return choices


async def _find_taken(unit: UnitOfWork, connection: AsyncConnection) -> None:
    spawning = (unit.servers.get(o.server_uuid) for o in unit.operations if o.step is Step.SPAWN)
    wanted = {a for s in spawning if s and _needs_one(unit, s) for a in _choices(s)}
    if wanted:
        unit.sums[_TAKEN].update(await connection.scalars(_TAKEN_AMONG, {"wanted": list(wanted)}))

"""What the Compute API knows of hosts, flavors and servers. Any part of it may be refused."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field

from .reader import MAX_ITEMS, CloudReader, Unread

T = TypeVar("T")

LISTINGS = 6
# The first microversion with a group's rules. It also has UUIDs for hypervisors, and extra specs
# in a flavor.
_VERSION = "2.64"
_WITH_ZONES = "2.96"  # from which a server shows the zone that it asked for

_Size = Annotated[int, BeforeValidator(lambda size: size or 0)]  # no swap is ""


class CloudService(BaseModel):
    """A compute service, as the API lists it."""

    id: UUID | None = None  # a service of a cell that is down has only a host and a status
    host: str
    zone: str | None = None
    status: str
    state: str = "down"
    forced_down: bool = False
    disabled_reason: str | None = None


class _ServiceRef(BaseModel):
    host: str


class CloudHypervisor(BaseModel):
    """A hypervisor, as the API lists it. Its ID is the UUID of its root provider."""

    id: UUID
    service: _ServiceRef
    hypervisor_type: str | None = None
    hypervisor_version: int | None = None
    cpu_info: dict[str, Any] | str | None = None
    state: str = "up"
    status: str = "enabled"


class CloudAggregate(BaseModel):
    """A host aggregate, as the API lists it."""

    uuid: UUID
    name: str
    hosts: list[str] | None = None
    metadata: dict[str, str | None] = {}


class FlavorSize(BaseModel):
    """The fields that a listed flavor and a server's copy of one have in common."""

    vcpus: int
    ram: int
    disk: _Size
    swap: _Size = 0
    extra_specs: dict[str, str] | None = None  # None if policy hides them


class CloudFlavor(FlavorSize):
    """A flavor, as the API lists it."""

    name: str
    ephemeral: _Size = Field(default=0, alias="OS-FLV-EXT-DATA:ephemeral")


class ServerFlavor(FlavorSize):
    """The copy of a flavor that a server keeps."""

    original_name: str
    ephemeral: _Size = 0


class CloudServer(BaseModel):
    """A server, as the API lists it."""

    id: UUID
    name: str | None = None
    tenant_id: str | None = None
    user_id: str | None = None
    host: str | None = Field(default=None, alias="OS-EXT-SRV-ATTR:host")
    zone: str | None = Field(default=None, alias="pinned_availability_zone")
    flavor: Annotated[ServerFlavor | None, BeforeValidator(lambda given: given or None)] = None


class CloudGroup(BaseModel):
    """A server group, as the API lists it."""

    id: UUID
    name: str
    policy: str
    rules: dict[str, int] = {}
    members: list[str] = []
    project_id: str | None = None
    user_id: str | None = None


class Listings(BaseModel):
    """Everything that was read from the Compute API. A list is None if it could not be read."""

    services: list[CloudService] | None
    hypervisors: list[CloudHypervisor] | None
    aggregates: list[CloudAggregate] | None
    flavors: list[CloudFlavor] | None
    servers: list[CloudServer] | None
    groups: list[CloudGroup] | None


async def read_compute(reader: CloudReader, advance: Callable[[int], None]) -> Listings:
    """Read every listing, and record a gap for each that is refused."""

    async def listing(
        shape: type[list[T]], path: str, key: str, consequence: str, **query: str
    ) -> list[T] | None:
        pages = reader.pages(shape, "compute", _VERSION, path, key, **query)
        found = await reader.optional(f"The {key}", pages, consequence)
        advance(1)
        return found

    found = Listings(
        services=await listing(
            list[CloudService],
            "/os-services",
            "services",
            "Whether a host is disabled or down is taken from its hypervisor or its traits.",
            binary="nova-compute",
        ),
        hypervisors=await listing(
            list[CloudHypervisor],
            "/os-hypervisors/detail",
            "hypervisors",
            "Each tree of providers that looks like a node is a host, named after its root.",
        ),
        aggregates=await listing(
            list[CloudAggregate],
            "/os-aggregates",
            "aggregates",
            "Their names and metadata are missing, and zones are taken from the services.",
        ),
        flavors=await listing(
            list[CloudFlavor], "/flavors/detail", "flavors", "They are missing.", is_public="none"
        ),
        servers=await reader.optional(
            "The servers",
            _servers(reader),
            "Each is named by its UUID, and asks for what it holds.",
        ),
        groups=await reader.optional("The server groups", _groups(reader), "A plan ignores them."),
    )
    advance(2)
    _note_gaps(reader, found)
    return found


def _note_gaps(reader: CloudReader, found: Listings) -> None:
    """Record what is missing even from the listings that could be read."""
    flavors, servers = found.flavors or [], found.servers or []
    if any(flavor.extra_specs is None for flavor in flavors):
        reader.record_gap("The extra specs", Unread("policy hides them"), "Flavors have none.")
    zones = {service.zone for service in found.services or () if service.zone}
    if len(zones) > 1 and servers and not any("zone" in s.model_fields_set for s in servers):
        reader.record_gap(
            "The zones that servers asked for",
            Unread(f"the compute API lacks microversion {_WITH_ZONES}"),
            "A drain may plan to take a server out of its zone.",
        )


async def _servers(reader: CloudReader) -> list[CloudServer]:
    async def at(version: str) -> list[CloudServer]:
        path = "/servers/detail"
        return await reader.pages(
            list[CloudServer], "compute", version, path, "servers", all_tenants="true"
        )

    try:
        return await at(_WITH_ZONES)
    except Unread as error:
        if error.status != 406:
            raise
    return await at(_VERSION)


async def _groups(reader: CloudReader) -> list[CloudGroup]:
    """Read the server groups, which are paged by offset, with no link to the next page."""
    groups: dict[UUID, CloudGroup] = {}
    while len(groups) <= MAX_ITEMS:
        query = {"all_projects": "true", "offset": str(known := len(groups))}
        page = await reader.one(
            list[CloudGroup], "compute", _VERSION, "/os-server-groups", "server_groups", **query
        )
        groups.update((group.id, group) for group in page)
        if len(groups) == known:
            return list(groups.values())
    raise Unread(f"there are more than {MAX_ITEMS:,}")

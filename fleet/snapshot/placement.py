"""What Placement holds: providers, and the consumers of their inventory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

from ...objects.errors import KilonovaError
from ..parsing.naming import derived_uuid
from .reader import CloudReader, Unread

T = TypeVar("T")

_UNSHARED = "It shares no pool."
_TREES = "1.14"
_CONSUMER_TYPES = "1.38"


@dataclass(frozen=True, slots=True)
class CloudInventory:
    """An inventory, as Placement shows it."""

    total: int
    reserved: int
    allocation_ratio: float
    min_unit: int
    max_unit: int
    step_size: int


@dataclass(frozen=True, slots=True)
class _Allocation:
    resources: dict[str, int]


@dataclass(slots=True)
class CloudProvider:
    """A provider as Placement lists it, and what ``fill_providers`` then reads of it."""

    uuid: UUID
    name: str
    parent_provider_uuid: UUID | None = None
    inventories: dict[str, CloudInventory] = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)
    aggregates: list[UUID] = field(default_factory=list)
    held: dict[UUID, dict[str, int]] = field(default_factory=dict)  # by consumer


@dataclass(frozen=True, slots=True)
class ConsumerOwner:
    """The project, user and type of a consumer, as far as they are known."""

    project_id: str | None = None
    user_id: str | None = None
    consumer_type: str | None = None


def placeholder_consumer(provider: UUID) -> UUID:
    """Name the consumer that holds a provider's usage when its real ones cannot be read."""
    return UUID(derived_uuid("usage", str(provider)))


async def list_providers(reader: CloudReader) -> list[CloudProvider]:
    try:
        return await reader.one(
            list[CloudProvider], "placement", _TREES, "/resource_providers", "resource_providers"
        )
    except Unread as error:
        hint = " Use a login that may read Placement." if error.status == 403 else ""
        raise KilonovaError(f"Cannot list the providers: {str(error).rstrip('.')}.{hint}") from None


async def fill_providers(
    reader: CloudReader, providers: list[CloudProvider], advance: Callable[[int], None]
) -> list[CloudProvider]:
    """Read what each provider has. Return those whose inventory could be read."""
    left_out: dict[UUID, Unread] = {}

    async def fill(provider: CloudProvider) -> None:
        try:
            await _fill(reader, provider)
        except Unread as error:
            left_out[provider.uuid] = error
            reader.record_gap("A provider's inventory", error, "It is left out, with its children.")
        advance(1)

    await reader.each(providers, fill)
    if providers and len(left_out) == len(providers):
        raise KilonovaError(f"Cannot read any provider's inventory: {left_out.popitem()[1]}.")
    return [provider for provider in providers if provider.uuid not in left_out]


async def _fill(reader: CloudReader, provider: CloudProvider) -> None:
    async def part(shape: type[T], name: str) -> T:
        path = f"/resource_providers/{provider.uuid}/{name}"
        return await reader.one(shape, "placement", _TREES, path, name)

    provider.inventories = await part(dict[str, CloudInventory], "inventories")
    traits = part(list[str], "traits")
    provider.traits = await reader.optional("A provider's traits", traits, "It has none.") or []
    provider.aggregates = (
        await reader.optional("A provider's aggregates", part(list[UUID], "aggregates"), _UNSHARED)
        or []
    )
    if not provider.inventories:
        return
    try:
        held = await part(dict[UUID, _Allocation], "allocations")
        provider.held = {consumer: each.resources for consumer, each in held.items()}
    except Unread as error:
        reader.record_gap(
            "A provider's allocations", error, "One consumer stands for all of its use."
        )
        usages = part(dict[str, int], "usages")
        if used := await reader.optional("A provider's usage", usages, "It looks empty."):
            provider.held = {placeholder_consumer(provider.uuid): used}


async def read_owners(
    reader: CloudReader, consumers: Iterable[UUID], advance: Callable[[int], None]
) -> dict[UUID, ConsumerOwner]:
    """Read each consumer's owner, and its type if Placement is new enough to have types."""
    owners: dict[UUID, ConsumerOwner] = {}
    version = _CONSUMER_TYPES

    async def ask(consumer: UUID) -> ConsumerOwner:
        nonlocal version
        try:
            return await reader.one(
                ConsumerOwner, "placement", version, f"/allocations/{consumer}", None
            )
        except Unread as error:
            if error.status != 406:
                raise
        version = _TREES
        return await reader.one(
            ConsumerOwner, "placement", version, f"/allocations/{consumer}", None
        )

    async def read(consumer: UUID) -> None:
        owner = await reader.optional("A consumer's owner", ask(consumer), "It is the admin's.")
        owners[consumer] = owner or ConsumerOwner()
        advance(1)

    await reader.each(consumers, read)
    return owners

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
class Figures:
    total: int
    reserved: int
    allocation_ratio: float
    min_unit: int
    max_unit: int
    step_size: int


@dataclass(frozen=True, slots=True)
class _Held:
    resources: dict[str, int]


@dataclass(slots=True)
class SeenProvider:
    uuid: UUID
    name: str
    parent_provider_uuid: UUID | None = None
    inventories: dict[str, Figures] = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)
    aggregates: list[UUID] = field(default_factory=list)
    held: dict[UUID, dict[str, int]] = field(default_factory=dict)  # by consumer


@dataclass(frozen=True, slots=True)
class Owner:
    project_id: str | None = None
    user_id: str | None = None
    consumer_type: str | None = None


def stand_in(provider: UUID) -> UUID:
    """Name the consumer that holds a provider's usage when its real ones cannot be read."""
    return UUID(derived_uuid("usage", str(provider)))


async def list_providers(reader: CloudReader) -> list[SeenProvider]:
    try:
        return await reader.one(
            list[SeenProvider], "placement", _TREES, "/resource_providers", "resource_providers"
        )
    except Unread as error:
        hint = " Use a login that may read Placement." if error.status == 403 else ""
        raise KilonovaError(f"Cannot list the providers: {str(error).rstrip('.')}.{hint}") from None


async def fill_providers(
    reader: CloudReader, providers: list[SeenProvider], advance: Callable[[int], None]
) -> list[SeenProvider]:
    """Read what each provider has. Return those whose inventory could be read."""
    left_out: dict[UUID, Unread] = {}

    async def fill(provider: SeenProvider) -> None:
        try:
            await _fill(reader, provider)
        except Unread as error:
            left_out[provider.uuid] = error
            reader.miss("A provider's inventory", error, "It is left out, with its children.")
        advance(1)

    await reader.each(providers, fill)
    if providers and len(left_out) == len(providers):
        raise KilonovaError(f"Cannot read any provider's inventory: {left_out.popitem()[1]}.")
    return [provider for provider in providers if provider.uuid not in left_out]


async def _fill(reader: CloudReader, provider: SeenProvider) -> None:
    async def part(shape: type[T], name: str) -> T:
        path = f"/resource_providers/{provider.uuid}/{name}"
        return await reader.one(shape, "placement", _TREES, path, name)

    provider.inventories = await part(dict[str, Figures], "inventories")
    traits = part(list[str], "traits")
    provider.traits = await reader.optional("A provider's traits", traits, "It has none.") or []
    provider.aggregates = (
        await reader.optional("A provider's aggregates", part(list[UUID], "aggregates"), _UNSHARED)
        or []
    )
    if not provider.inventories:
        return
    try:
        held = await part(dict[UUID, _Held], "allocations")
        provider.held = {consumer: each.resources for consumer, each in held.items()}
    except Unread as error:
        reader.miss("A provider's allocations", error, "One consumer stands for all of its use.")
        usages = part(dict[str, int], "usages")
        if used := await reader.optional("A provider's usage", usages, "It looks empty."):
            provider.held = {stand_in(provider.uuid): used}


async def read_owners(
    reader: CloudReader, consumers: Iterable[UUID], advance: Callable[[int], None]
) -> dict[UUID, Owner]:
    owners: dict[UUID, Owner] = {}
    version = _CONSUMER_TYPES

    async def ask(consumer: UUID) -> Owner:
        nonlocal version
        try:
            return await reader.one(Owner, "placement", version, f"/allocations/{consumer}", None)
        except Unread as error:
            if error.status != 406:
                raise
        version = _TREES
        return await reader.one(Owner, "placement", version, f"/allocations/{consumer}", None)

    async def read(consumer: UUID) -> None:
        owner = await reader.optional("A consumer's owner", ask(consumer), "It is the admin's.")
        owners[consumer] = owner or Owner()
        advance(1)

    await reader.each(consumers, read)
    return owners

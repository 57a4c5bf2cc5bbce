"""Changing inventories and the claims on them as one step."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...providers.inventory import Allocations
from ...providers.provider import Provider
from ..allocations import ledger
from ..engine.unit_of_work import UnitOfWork
from ..records import Consumer
from . import trees


def reshape(
    unit: UnitOfWork,
    providers: Iterable[Provider],
    consumers: Sequence[Consumer],
    removed: Iterable[Provider] = (),
) -> None:
    """Make the providers and the consumers what is given, or raise.

    Only the end state has to be valid. The caller declares them all, with the providers that the
    consumers are to hold, and checks generations. Each that changes gains one generation.
    """
    before = {consumer.uuid: unit.consumers.get(consumer.uuid) for consumer in consumers}
    # What moves is let go first, so that it neither pins the old inventory nor fills the new.
    for consumer in consumers:
        if stored := before[consumer.uuid]:
            staying = _common(stored.allocations, consumer.allocations)
            ledger.allocate(unit, replace(stored, allocations=staying), check=False)
    for provider in removed:
        trees.remove_provider(unit, provider)
    for provider in providers:
        trees.put_provider(unit, provider)
    for consumer in consumers:
        ledger.allocate(unit, consumer)
        if (stored := before[consumer.uuid]) and consumer.allocations:
            same = replace(consumer, generation=stored.generation) == stored
            unit.consumers.put(replace(consumer, generation=stored.generation + (not same)))


def _common(held: Allocations, wanted: Allocations) -> Allocations:
    shared = {uuid: dict(held[uuid].items() & wanted.get(uuid, {}).items()) for uuid in held}
    return {uuid: resources for uuid, resources in shared.items() if resources}

"""Reshapes: how a driver asks to move inventory, and the checks on the allocations it edits."""

from collections.abc import Mapping
from typing import Any

from ...objects.errors import InvalidProvider, KilonovaError
from ...providers.names import check_uuid
from ...providers.provider import Allocations
from ...providers.tree import check_allocations


class ReshapeNeeded(KilonovaError):
    """Raised by a driver that must move inventory to another provider or class.

    The tracker then calls ``update_provider_tree`` again, with the allocations to edit.
    """

    def __init__(self, message: str = "The driver must move inventory.") -> None:
        super().__init__(message)


def by_consumer(allocations: Mapping[str, Any]) -> dict[str, Allocations]:
    """Return each consumer's allocations, from the form that drivers edit. Zeros are dropped."""
    return {consumer: _allocations_of(consumer, record) for consumer, record in allocations.items()}


def moved(held: Mapping[str, Allocations], edited: Mapping[str, Any]) -> dict[str, Allocations]:
    """Return the allocations that a driver changed. It may not add or remove a consumer."""
    wanted = by_consumer(edited)
    if added := wanted.keys() - held.keys():
        raise InvalidProvider(f"The reshape adds the consumer {added.pop()}.")
    if lost := [consumer for consumer in held if not wanted.get(consumer)]:
        raise InvalidProvider(f"The reshape leaves the consumer {lost[0]} with nothing.")
    return {consumer: to for consumer, to in wanted.items() if to != held[consumer]}


def _allocations_of(consumer: str, record: Any) -> Allocations:
    try:
        held = {
            check_uuid(uuid): {name: n for name, n in on["resources"].items() if n != 0}
            for uuid, on in record["allocations"].items()
        }
        if held := {uuid: amounts for uuid, amounts in held.items() if amounts}:
            check_allocations(held)
    except KeyError as error:
        raise InvalidProvider(f"The allocations of {consumer} lack the key {error}.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidProvider(f"The allocations of {consumer} are malformed: {error}") from None
    return held

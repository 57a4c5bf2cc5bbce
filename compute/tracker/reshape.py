"""How a driver asks to move inventory, and the allocations that it is then given to edit."""

from collections.abc import Mapping
from typing import Any

from ...objects.errors import InvalidProvider, KilonovaError
from ...providers.names import check_uuid
from ...providers.provider import Allocations
from ...providers.tree import check_allocations


class ReshapeNeeded(KilonovaError):
    """Inventory must move to another provider or class. Call again, with the allocations."""

    def __init__(self, message: str = "The driver must move inventory.") -> None:
        super().__init__(message)


def holdings(allocations: Mapping[str, Any]) -> dict[str, Allocations]:
    """Return what each consumer holds, from the form that drivers edit. Zeros are dropped."""
    return {consumer: _holding(consumer, record) for consumer, record in allocations.items()}


def moved(held: Mapping[str, Allocations], edited: Mapping[str, Any]) -> dict[str, Allocations]:
    """Return the holdings that a driver changed. It may move claims, but not make or end them."""
    wanted = holdings(edited)
    if added := wanted.keys() - held.keys():
        raise InvalidProvider(f"The reshape adds the consumer {added.pop()}.")
    if lost := [consumer for consumer in held if not wanted.get(consumer)]:
        raise InvalidProvider(f"The reshape leaves the consumer {lost[0]} with nothing.")
    return {consumer: to for consumer, to in wanted.items() if to != held[consumer]}


def _holding(consumer: str, record: Any) -> Allocations:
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

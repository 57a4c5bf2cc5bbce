"""Recording how far a provider's capacity has fallen below its claims.

With this record, the audit can tell a provider that shrank from a claim that went past capacity.
"""

from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.provider import Provider, Usage
from ..engine.row_set import RowSet
from ..records import Overcommit


def excess(provider: Provider | None, usage: Usage | None) -> dict[str, int]:
    """Return, by resource class, how much more is used than there is."""
    if provider is None or usage is None:
        return {}
    over = {name: used - _capacity(provider, name) for name, used in usage.used.items()}
    return {name: amount for name, amount in over.items() if amount > 0}


async def record(
    connection: AsyncConnection,
    providers: RowSet[Provider],
    usages: RowSet[Usage],
    overcommits: RowSet[Overcommit],
) -> None:
    """Update the overcommit records after a transaction's edits. Usually none is affected."""
    affected = [
        uuid
        for uuid in {*providers.edited, *usages.edited}
        if excess(providers.get(uuid), usages.get(uuid))
        or excess(providers.stored(uuid), usages.stored(uuid))
    ]
    await overcommits.fetch(connection, "provider_uuid", affected)
    for uuid in affected:
        before, after, known = providers.stored(uuid), providers.get(uuid), overcommits.get(uuid)
        amounts = {}
        for name, over in excess(after, usages.get(uuid)).items():
            if before and after and name in before.inventories:
                lost = max(0, _capacity(before, name) - _capacity(after, name))
                amounts[name] = min(over, lost + (known.amounts.get(name, 0) if known else 0))
            else:  # the inventory came with its claims, as when a used machine is adopted
                amounts[name] = over
        if any(amounts.values()):
            overcommits.put(Overcommit(uuid, amounts))
        else:
            overcommits.delete(uuid)


def _capacity(provider: Provider, resource_class: str) -> int:
    inventory = provider.inventories.get(resource_class)
    return inventory.capacity if inventory else 0

"""The ``provider_summaries`` of allocation candidates."""

from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from ...providers.index.index import Index
from ...providers.provider import Provider, Usage


@dataclass(frozen=True, slots=True)
class SummaryLayout:
    """What a microversion shows of a provider."""

    traits: bool
    ancestry: bool
    classes: frozenset[str] | None  # None for all of them


def summaries(
    index: Index, providers: Iterable[Provider], layout: SummaryLayout
) -> dict[str, orjson.Fragment]:
    """Return each provider's summary as JSON, which is cached until it or its usage changes."""
    # The memo is emptied when any provider changes. A claim replaces only the usage record.
    # Layouts that depend on the requested classes are not cached, as their number is unbounded.
    kept: dict[str, tuple[Usage | None, orjson.Fragment]]
    kept = index.memo.setdefault(layout, {}) if layout.classes is None else {}
    usages = index.forest.usages
    found = {}
    for provider in providers:
        uuid = provider.uuid
        usage, entry = usages.get(uuid), kept.get(uuid)
        if entry is None or entry[0] is not usage:
            entry = kept[uuid] = usage, _summary(provider, usage, layout)
        found[uuid] = entry[1]
    return found


def _summary(provider: Provider, usage: Usage | None, layout: SummaryLayout) -> orjson.Fragment:
    used = usage.used if usage else {}
    summary: dict[str, object] = {
        "resources": {
            name: {"capacity": inventory.capacity, "used": used.get(name, 0)}
            for name, inventory in provider.inventories.items()
            if layout.classes is None or name in layout.classes
        }
    }
    if layout.traits:
        # Standard traits come first, as in Placement.
        summary["traits"] = sorted(provider.traits, key=lambda t: (t.startswith("CUSTOM_"), t))
    if layout.ancestry:
        summary["parent_provider_uuid"] = provider.parent_uuid
        summary["root_provider_uuid"] = provider.root_uuid
    # A copy, because the serialiser's own result keeps a buffer many times its length.
    return orjson.Fragment(bytes(memoryview(orjson.dumps(summary))))

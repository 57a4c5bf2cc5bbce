"""What a copy would do to its destination, item by item."""

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from ...store.placement.contents import Contents, ProviderFacts, unequal


class DifferenceKind(enum.StrEnum):
    """What a copy would do to one item."""

    ADD = "add"
    CHANGE = "change"
    REMOVE = "remove"


@dataclass(frozen=True, slots=True)
class Difference:
    """A provider, consumer, trait or resource class that differs between the two sides."""

    kind: str
    key: str  # a UUID, or a name
    old: object  # None for what is only in the source
    new: object  # None for what is only in the destination

    @property
    def change(self) -> DifferenceKind:
        if self.old is None:
            return DifferenceKind.ADD
        return DifferenceKind.REMOVE if self.new is None else DifferenceKind.CHANGE

    @property
    def detail(self) -> str:
        """A provider's name, and each figure that differs, as "old -> new"."""
        item = self.new or self.old
        parts = [item.name] if isinstance(item, ProviderFacts) else []
        if self.change is DifferenceKind.CHANGE:
            parts.append("; ".join(_changes("", self.old, self.new)))
        return ": ".join(parts)


def differences(old: Contents, new: Contents) -> list[Difference]:
    """Return each item that is not the same in both contents."""

    def names(some: frozenset[str]) -> dict[str, str]:
        return {name: name for name in some}

    kinds: dict[str, tuple[Mapping[str, object], Mapping[str, object]]] = {
        "provider": (old.providers, new.providers),
        "consumer": (old.consumers, new.consumers),
        "trait": (names(old.traits), names(new.traits)),
        "resource_class": (names(old.resource_classes), names(new.resource_classes)),
    }
    return [
        Difference(kind, key, before.get(key), after.get(key))
        for kind, (before, after) in kinds.items()
        for key in unequal(before, after)
    ]


def _changes(path: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, frozenset):
        marked = [f"-{name}" for name in sorted(old - new)] + [f"+{n}" for n in sorted(new - old)]
        yield f"{path} {' '.join(marked)}"
    elif is_dataclass(old) and is_dataclass(new):
        for name in (field.name for field in fields(old)):
            yield from _changes(f"{path} {name}".lstrip(), getattr(old, name), getattr(new, name))
    elif isinstance(old, Mapping) or isinstance(new, Mapping):
        old, new = old or {}, new or {}
        for key in unequal(old, new):
            yield from _changes(f"{path} {key}", old.get(key), new.get(key))
    else:
        yield f"{path} {_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> object:
    return "none" if value is None else getattr(value, "total", value)

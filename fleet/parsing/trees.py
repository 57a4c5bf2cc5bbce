"""Reads provider trees: a node or an entry of ``pools``, and the children under it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Generic, TypeVar

from ...providers.provider import SHARING_TRAIT, Inventory, Provider
from ...settings.options import DefaultSettings
from .aggregates import AggregateReader
from .naming import MAX_NAME_LENGTH, NameRegistry, count_of, names_of
from .resources import read_class, read_inventories, read_traits
from .value import Value

MAX_PROVIDERS = 2_000_000
MAX_TREE_DEPTH = 10

PROVIDER_KEYS = (
    "name",
    "inventories",
    "traits",
    "aggregates",
    "children",
    "count",
    "start",
    "uuid",
)

T = TypeVar("T")
Fields = Mapping[str, Value]


class _Cached(Generic[T]):
    """Reads each distinct value once. A large fleet has few kinds of machine."""

    def __init__(self, read: Callable[[Value], T]) -> None:
        self._read = read
        self._seen: dict[object, T] = {}

    def __call__(self, node: Value) -> T:
        key = node.value
        if isinstance(key, dict):
            key = tuple((k, *v.items()) if isinstance(v, dict) else (k, v) for k, v in key.items())
        elif isinstance(key, list):
            key = tuple(key)
        try:
            return self._seen[key]
        except KeyError:
            return self._seen.setdefault(key, self._read(node))
        except TypeError:  # nested more deeply than it should be, which reading will say
            return self._read(node)


class TreeReader:
    """Makes providers, and keeps their names and UUIDs unique across the file."""

    def __init__(self, aggregates: AggregateReader) -> None:
        self._aggregates = aggregates
        self._registry = NameRegistry("provider", namespace="host")
        self._root_inventories = _Cached(partial(read_inventories, nova=DefaultSettings()))
        unreserved = DefaultSettings(reserved_host_memory_mb=0)
        self._inventories = _Cached(partial(read_inventories, nova=unreserved))
        self._traits = _Cached(read_traits)
        self._expected = 0

    def expect(self, entry: Value, fields: Fields, count: int, depth: int = 0) -> None:
        """Count the providers that an entry will make, before any of them is made."""
        self._expected += max(count, 1)
        if self._expected > MAX_PROVIDERS:
            entry.fail(f"the fleet passes the limit of {MAX_PROVIDERS:,} providers.")
        if depth > MAX_TREE_DEPTH:
            entry.fail(f"passes the limit of {MAX_TREE_DEPTH} levels of children.")
        for child, its in _children(fields):
            self.expect(child, its, count * count_of(its, MAX_PROVIDERS), depth + 1)

    def node_inventories(self, fields: Fields) -> Mapping[str, Inventory]:
        """Read the inventories of a node's root, with one unit of its ``resource_class``."""
        listed = self._root_inventories(fields["inventories"]) if "inventories" in fields else {}
        if (given := fields.get("resource_class")) is None:
            return listed
        return {**listed, read_class(given, custom=True): Inventory(1, max_unit=1)}

    def totals(self, fields: Fields, inventories: Mapping[str, Inventory]) -> Counter[str]:
        """Sum each class over a provider that has these inventories, and its descendants."""
        totals = Counter({name: inventory.total for name, inventory in inventories.items()})
        for _, its in _children(fields):
            own = self._inventories(its["inventories"]) if "inventories" in its else {}
            count = count_of(its, MAX_PROVIDERS)
            totals.update({name: count * n for name, n in self.totals(its, own).items()})
        return totals

    def default_inventories(
        self, node: Value, totals: Mapping[str, int]
    ) -> Mapping[str, Inventory]:
        """Return a root's inventories for some bare totals, which follow from ``node``."""
        return self._root_inventories(node.standing_for({k: str(n) for k, n in totals.items()}))

    def traits(self, fields: Fields) -> frozenset[str]:
        return self._traits(fields["traits"]) if "traits" in fields else frozenset()

    def tree(
        self,
        name: str,
        entry: Value,
        fields: Fields,
        inventories: Mapping[str, Inventory],
        traits: frozenset[str],
        aggregates: frozenset[str],
        parent: Provider | None = None,
    ) -> list[Provider]:
        """Return a provider and its descendants, each before its children."""
        self._registry.take_name(name, fields.get("name") or entry)
        uuid = self._registry.take_uuid(name, fields.get("uuid"), entry)
        root_uuid, parent_uuid = (parent.root_uuid, parent.uuid) if parent else (uuid, None)
        top = Provider(uuid, name, root_uuid, parent_uuid, None, 0, inventories, traits, aggregates)
        tree = [top]
        for child, its in _children(fields):
            for child_name in _child_names(child, its, name):
                tree += self._plain_tree(child_name, child, its, self.traits(its), top)
        return tree

    def pools(self, node: Value | None) -> tuple[Provider, ...]:
        """Read the providers that belong to no host. Each is a sharing provider by default."""
        providers: list[Provider] = []
        for entry in node.items() if node else ():
            fields = entry.fields((*PROVIDER_KEYS, "shares"), "pool")
            if "name" not in fields:
                entry.fail("a pool needs a name.")
            count = count_of(fields, MAX_PROVIDERS)
            self.expect(entry, fields, count)
            shares = "shares" not in fields or fields["shares"].flag()
            traits = self.traits(fields).union([SHARING_TRAIT] if shares else [])
            for name in names_of(fields, count):
                providers += self._plain_tree(name, entry, fields, traits, None)
        return tuple(providers)

    def _plain_tree(
        self,
        name: str,
        entry: Value,
        fields: Fields,
        traits: frozenset[str],
        parent: Provider | None,
    ) -> list[Provider]:
        """Return the tree of a provider that is not a node's root, so reserves no memory."""
        inventories = self._inventories(fields["inventories"]) if "inventories" in fields else {}
        aggregates = self._aggregates.uuids(fields)
        return self.tree(name, entry, fields, inventories, traits, aggregates, parent)


def _children(fields: Fields) -> Iterator[tuple[Value, Fields]]:
    for entry in fields["children"].items() if "children" in fields else ():
        yield entry, entry.fields((*PROVIDER_KEYS, "full_name"), "child")


def _child_names(entry: Value, fields: Fields, parent: str) -> list[str]:
    if ("name" in fields) == ("full_name" in fields):
        entry.fail("a child needs either a name, which follows its parent's, or a full_name.")
    count = count_of(fields, MAX_PROVIDERS)
    if "full_name" in fields:
        return names_of({**fields, "name": fields["full_name"]}, count)
    names = [f"{parent}_{name}" for name in names_of(fields, count)]
    if names and len(names[-1]) > MAX_NAME_LENGTH:
        entry.fail(f"with its parent's, its name is longer than {MAX_NAME_LENGTH} characters.")
    return names

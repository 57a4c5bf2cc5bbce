"""The allocations of a fleet's instances and other consumers, and the check that they fit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ...providers.provider import Allocations, Provider, Resources
from ...text import quoted
from .resources import read_amounts
from .value import Value, guess


class Claims:
    """Makes or reads allocations, and counts them against each provider's inventory."""

    def __init__(self, overcommit: bool) -> None:
        self.overcommit = overcommit
        self.overflowed = False  # a provider is over its capacity, with a warning
        self._providers: dict[str, Provider] = {}  # by name, and by UUID
        self._sharing: defaultdict[str, list[Provider]] = defaultdict(list)  # by aggregate
        self._used: defaultdict[tuple[str, str], int] = defaultdict(int)
        # The part of that which format 1 does not promise room for: pinned CPUs, and devices.
        self._implied: defaultdict[tuple[str, str], int] = defaultdict(int)

    def add_providers(self, providers: Iterable[Provider]) -> None:
        for provider in providers:
            self._providers[provider.name] = self._providers[provider.uuid] = provider
            for aggregate in provider.aggregates if provider.is_pool else ():
                self._sharing[aggregate].append(provider)

    def usable_providers(
        self, tree: Sequence[Provider], aggregates: Collection[str]
    ) -> list[Provider]:
        """Return a tree's providers, and then the sharing providers in their aggregates."""
        shared = sorted({*aggregates, *(uuid for each in tree for uuid in each.aggregates)})
        sharing = (each for uuid in shared for each in self._sharing.get(uuid, ()))
        return list({provider.uuid: provider for provider in (*tree, *sharing)}.values())

    def free(self, provider: Provider, name: str) -> int:
        return max(provider.inventories[name].capacity - self._used[provider.uuid, name], 0)

    def lack(self, amounts: Iterable[tuple[str, int]], usable: Sequence[Provider]) -> str | None:
        """Describe the first amount that no provider has free, if there is one."""
        for name, amount in amounts:
            holders = [provider for provider in usable if name in provider.inventories]
            fits = (p.inventories[name].fits(amount, self._used[p.uuid, name]) for p in holders)
            if not (any(fits) or (holders and self.overcommit)):
                most = max((self.free(provider, name) for provider in holders), default=0)
                return f"{amount} {name}, and the host has {most} left"
        return None

    def place(
        self,
        entry: Value,
        amounts: Iterable[tuple[str, int]],
        usable: Sequence[Provider],
        implied: Collection[str] = (),
    ) -> Allocations:
        """Take each amount from the first provider that has enough of it free.

        The classes that are ``implied`` are asked for only by a ``hw:`` spec, an alias or a port.
        """
        allocations: dict[str, dict[str, int]] = {}
        for name, amount in amounts:
            holders = [provider for provider in usable if name in provider.inventories]
            if not holders:
                entry.fail(f"does not fit: it needs {name}, and the host has none.")
            fitting = (
                p for p in holders if p.inventories[name].fits(amount, self._used[p.uuid, name])
            )
            provider = next(fitting, holders[0])
            self._take(entry, provider, name, amount)
            if name in implied:
                self._implied[provider.uuid, name] += amount
            held = allocations.setdefault(provider.uuid, {})
            held[name] = held.get(name, 0) + amount
        return allocations

    def read(self, node: Value, root: str | None = None) -> Allocations:
        """Read amounts by provider. A child of ``root`` may be named without the root's name."""
        allocations: dict[str, Resources] = {}
        for key, amounts in node.members().items():
            names = (f"{root}_{key}", key, key.lower()) if root else (key, key.lower())
            provider = next(filter(None, map(self._providers.get, names)), None)
            if provider is None:
                hint = guess(key, self._providers)
                amounts.fail(f"{quoted(key)} is not among the file's providers.{hint}")
            if provider.uuid in allocations:
                amounts.fail("this provider is given twice.")
            allocations[provider.uuid] = read_amounts(amounts)
            for name, amount in allocations[provider.uuid].items():
                self._take(amounts, provider, name, amount)
        if not allocations:
            node.fail("needs some amount on a provider.")
        return allocations

    def _take(self, entry: Value, provider: Provider, name: str, amount: int) -> None:
        inventory, used = provider.inventories.get(name), self._used[provider.uuid, name]
        if inventory is None:
            entry.fail(f"does not fit: it needs {name}, and {quoted(provider.name)} has none.")
        self._used[provider.uuid, name] += amount
        if self.overcommit:
            return
        if not inventory.allows_size(amount):
            entry.fail(
                f"does not fit: it needs {amount} {name}, and one claim must be from "
                f"{inventory.min_unit} to {inventory.max_unit}, in steps of {inventory.step_size}."
            )
        if used + amount > inventory.capacity:
            problem = (
                f"does not fit: it needs {amount} {name}, and {quoted(provider.name)} has "
                f"{inventory.capacity - used} left of {inventory.capacity}."
            )
            if used + amount - self._implied[provider.uuid, name] > inventory.capacity:
                entry.fail(problem)
            entry.warn(f"{problem} It is overcommitted.")
            self.overflowed = True

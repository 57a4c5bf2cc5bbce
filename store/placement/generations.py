"""Generations as Placement counts them.

Placement keeps one counter for a provider and its claims, from 0. The store keeps one for each,
so that a claim never makes an agent's report stale, and the API shows their sum. Clients predict
how far a request moves that sum, so a write through the API settles the difference in the usage's
counter. The provider's own counter, which agents check, rises with every edit as always.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ...objects.errors import StaleGeneration
from ...providers.provider import Provider, Usage
from ..engine.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True)
class ProviderWithUsage:
    """A provider and its usage, as they stood at one moment."""

    provider: Provider
    usage: Usage

    @classmethod
    def of(cls, unit: UnitOfWork, uuid: str) -> "ProviderWithUsage":
        return cls(unit.providers[uuid], unit.usage(uuid))

    @property
    def generation(self) -> int:
        """The generation that the Placement API shows."""
        return provider_generation(self.provider.generation, self.usage.generation)

    def expect(self, generation: int) -> None:
        """Raise ``StaleGeneration`` unless the provider is at this generation."""
        if generation != self.generation:
            raise StaleGeneration(
                f'There is a resource provider generation conflict on "{self.provider.name}" '
                f"(actual: {self.generation}, given: {generation}). Resource provider's "
                "generation already changed. Please update the generation and try again."
            )


def provider_generation(own: int, of_usage: int) -> int:
    """Return the generation that Placement shows, from the two that the store keeps."""
    return own - 1 + of_usage


def consumer_generation(stored: int) -> int:
    """Return the generation that Placement shows, which counts the consumer's first write too."""
    return stored + 1


@contextlib.contextmanager
def counted(unit: UnitOfWork, watched: Iterable[str], steps: Mapping[str, int]) -> Iterator[None]:
    """Let the edits inside raise each watched provider's generation by its steps, and no more."""
    goals = {
        uuid: ProviderWithUsage.of(unit, uuid).generation + steps.get(uuid, 0) for uuid in watched
    }
    yield
    for uuid, goal in goals.items():
        now = ProviderWithUsage.of(unit, uuid)
        if excess := now.generation - goal:
            unit.usages.put(replace(now.usage, generation=now.usage.generation - excess))


def with_roots(unit: UnitOfWork, uuids: Iterable[str]) -> set[str]:
    """Return providers' UUIDs with those of their roots, on which their claims also count."""
    return {one for uuid in uuids for one in (uuid, unit.providers[uuid].root_uuid)}

"""How many of a group's servers each host has, in a form that each request can copy and edit."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .columns import DictionaryColumn, FloatArray, Rows

_MAX_EDITS = 128


@dataclass(slots=True)
class _Shared:
    """Counts that never change, and the array that was last made of them."""

    counts: dict[str, int]
    by_code: FloatArray | None = None
    owners: DictionaryColumn[str] | None = None  # whose codes those are


class HostCounts(Mapping[str, int]):
    """A count for each host's UUID. As in a ``Counter``, a host that is absent reads as 0.

    A group may be on thousands of hosts, of which few change from one request to the next. So
    copies share most of the counts, and each keeps only its own edits.
    """

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        self._shared = _Shared({host: n for host, n in (counts or {}).items() if n > 0})
        self._edits: dict[str, int] = {}
        self._length = len(self._shared.counts)

    def __getitem__(self, host: str) -> int:
        return self._edits[host] if host in self._edits else self._shared.counts.get(host, 0)

    def __setitem__(self, host: str, count: int) -> None:
        self._length += (count > 0) - (host in self)
        self._edits[host] = max(count, 0)

    def __contains__(self, host: object) -> bool:
        return isinstance(host, str) and self[host] > 0

    def __iter__(self) -> Iterator[str]:
        return (host for host, count in (self._shared.counts | self._edits).items() if count)

    def __len__(self) -> int:
        return self._length

    def add(self, hosts: Iterable[str], amount: int = 1) -> None:
        for host in hosts:
            self[host] += amount

    def absent(self, hosts: frozenset[str]) -> frozenset[str]:
        """Return those of some hosts whose count is 0."""
        unsure = hosts.difference(self._shared.counts) | hosts.intersection(self._edits)
        return frozenset(host for host in unsure if not self[host])

    def copy(self) -> "HostCounts":
        if len(self._edits) > _MAX_EDITS:
            counts = self._shared.counts | self._edits
            for host in (host for host, count in self._edits.items() if not count):
                del counts[host]
            self._shared, self._edits = _Shared(counts), {}
        other = copy.copy(self)
        other._edits = self._edits.copy()
        return other

    def column(self, owners: DictionaryColumn[str], rows: Rows) -> FloatArray:
        """Return the count of each row's host."""
        shared = self._shared
        if shared.by_code is None or shared.owners is not owners or owners.outgrew(shared.by_code):
            shared.by_code, shared.owners = owners.by_code(shared.counts), owners
        return owners.spread(owners.by_code(self._edits, shared.by_code), rows)

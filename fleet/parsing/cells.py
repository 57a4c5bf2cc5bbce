"""Reads a node's ``numa_cells``: a number of equal cells, or a list that describes each."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...objects.errors import InvalidRequest
from ...objects.glance import cpu_set
from ...providers.numa.cells import (
    MAX_HOST_CPUS,
    HostCell,
    HugePages,
    check_cells,
    even_cells,
    shares_of,
)
from ...providers.numa.flavors import size_in_kb
from ...providers.numa.topology import MAX_CELLS
from .value import Value

CLASSES = ("VCPU", "PCPU", "MEMORY_MB")
_NAMED = {"vcpu": "cpu_shared_set", "pcpu": "cpu_dedicated_set"}
_KEYS = ("vcpu", "pcpu", "memory_mb", "count", "id", "socket", "threads", "cores", "pages")
_MAX_THREADS = 16
_MAX_NUMBER = 1024  # a number above MAX_CELLS is possible in format 1, so it gets only a warning

Fields = Mapping[str, Value]


def is_described(node: Value | None) -> bool:
    """Say whether ``numa_cells`` is a list, and so is held to fit exactly."""
    return node is not None and isinstance(node.value, list)


def split_cells(node: Value, totals: Mapping[str, int]) -> tuple[HostCell, ...]:
    """Return a number of cells that share a node's CPUs and memory, or warn that they cannot."""
    if isinstance(node.value, dict):
        node.expected("a number, or a list of cells")
    if not (count := node.whole(0, _MAX_NUMBER)):
        return ()
    try:
        return even_cells(count, *(totals.get(name, 0) for name in CLASSES))
    except ValueError as error:
        node.warn(f"{error} The host has no NUMA topology.")
        return ()


def read_cells(node: Value, totals: Mapping[str, int]) -> tuple[HostCell, ...]:
    """Read a list of cells. Those that give no amount of a class share what is left of it."""
    entries: list[tuple[Value, Fields]] = []
    for entry in node.items():
        fields = entry.fields((*_KEYS, *_NAMED.values()))
        count = fields["count"].whole(1, MAX_CELLS) if "count" in fields else 1
        entries += [(entry, fields)] * count
        if len(entries) > MAX_CELLS:
            entry.fail(f"passes the limit of {MAX_CELLS} NUMA cells.")
    amounts = [_amounts(entries, name.lower(), totals.get(name, 0)) for name in CLASSES]
    if sum(amounts[0]) + sum(amounts[1]) > MAX_HOST_CPUS:
        node.fail(f"passes the limit of {MAX_HOST_CPUS:,} CPUs.")
    named = {cpu for _, fields in entries for cpu in _named_cpus(fields)}
    numbers = (cpu for cpu in itertools.count() if cpu not in named)
    cells = []
    for at, ((entry, fields), *sizes) in enumerate(zip(entries, *amounts, strict=True)):
        cells.append(_cell(at, entry, fields, sizes, numbers))
        with _reported_at(entry):
            check_cells(cells[-1:])
    with _reported_at(node):
        check_cells(cells)
    return tuple(cells)


def totals_of(cells: Sequence[HostCell]) -> dict[str, int]:
    """Return how much of each class some cells have together."""
    sizes = ((len(cell.shared_cpus), len(cell.dedicated_cpus), cell.memory_mb) for cell in cells)
    return dict(zip(CLASSES, map(sum, zip(*sizes, strict=True)), strict=False))


def read_cpus(node: Value) -> frozenset[int]:
    """Read CPU numbers, as in ``0-3,8``, or as a list of such texts."""
    parts = node.items() if isinstance(node.value, list) else [node]
    text = ",".join(part.text(limit=8 * MAX_HOST_CPUS) for part in parts)
    try:
        return frozenset(cpu_set(text, ""))
    except InvalidRequest:
        node.expected("CPU numbers, such as 0-3,8")


def read_page_size(text: str, node: Value) -> int:
    if not (size_kb := size_in_kb(text.replace(" ", "").upper().replace("IB", "B"))):
        node.fail("expected a page size, such as 2MB or 1GB.")
    return size_kb


def _amounts(entries: Sequence[tuple[Value, Fields]], key: str, total: int) -> list[int]:
    def given(fields: Fields) -> int | None:
        if (cpus := fields.get(_NAMED.get(key, ""))) is None:
            return fields[key].whole() if key in fields else None
        if key in fields:
            cpus.fail(f"give either this or {key.upper()}, not both.")
        return len(read_cpus(cpus))

    listed = [given(fields) for _, fields in entries]
    left = max(total - sum(filter(None, listed)), 0)
    shares = iter(shares_of(left, listed.count(None)))
    return [next(shares) if amount is None else amount for amount in listed]


def _named_cpus(fields: Fields) -> set[int]:
    return {cpu for key in _NAMED.values() if key in fields for cpu in read_cpus(fields[key])}


def _cell(
    at: int, entry: Value, fields: Fields, sizes: Sequence[int], numbers: Iterator[int]
) -> HostCell:
    shared, dedicated = (
        read_cpus(fields[key]) if key in fields else frozenset(itertools.islice(numbers, size))
        for key, size in zip(_NAMED.values(), sizes, strict=False)
    )
    pages = fields["pages"].members() if "pages" in fields else {}
    cell = HostCell(
        id=fields["id"].whole() if "id" in fields else at,
        memory_mb=sizes[2],
        shared_cpus=shared,
        dedicated_cpus=dedicated,
        huge_pages=tuple(HugePages(read_page_size(k, n), n.whole()) for k, n in pages.items()),
        socket=fields["socket"].whole() if "socket" in fields else at,
    )
    if not (shared or dedicated or cell.memory_mb):
        entry.fail("this cell has no CPUs and no memory. Give it VCPU, PCPU or MEMORY_MB.")
    return replace(cell, cores=_cores(fields, cell))


def _cores(fields: Fields, cell: HostCell) -> tuple[frozenset[int], ...]:
    if "cores" in fields:
        if "threads" in fields:
            fields["cores"].fail("give either this or threads, not both.")
        cores = tuple(map(read_cpus, fields["cores"].items()))
        if stray := frozenset[int]().union(*cores) - cell.shared_cpus - cell.dedicated_cpus:
            fields["cores"].fail(f"CPU {min(stray)} is not one of this cell's.")
        return cores
    threads = fields["threads"].whole(1, _MAX_THREADS) if "threads" in fields else 1
    cores = ()
    for kind, cpus in (("VCPU", cell.shared_cpus), ("PCPU", cell.dedicated_cpus)):
        if len(cpus) % threads:
            fields["threads"].fail(f"{len(cpus)} {kind} do not make cores of {threads} threads.")
        ordered = sorted(cpus) if threads > 1 else []
        cores += tuple(frozenset(ordered[n : n + threads]) for n in range(0, len(ordered), threads))
    return cores


@contextlib.contextmanager
def _reported_at(node: Value) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        node.fail(str(error))

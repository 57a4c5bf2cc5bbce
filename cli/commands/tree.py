"""``kilonova tree``: show providers with their inventory, use and traits."""

import textwrap
from argparse import Namespace
from collections.abc import Iterator

from ...objects.messages.diagnostics import (
    InventoryUsage,
    Tree,
    TreeCell,
    TreeDevices,
    TreeProvider,
    Trees,
)
from ...providers.provider import MAX_AMOUNT
from ...settings import Settings
from ..diagnostics_client import open_diagnostics
from ..terminal import counted, say, show_json, table


async def tree(arguments: Namespace, settings: Settings) -> None:
    found: list[Tree] = []
    async with open_diagnostics(arguments.os_cloud) as cloud:
        marker = None
        while True:
            page = await cloud.ask(Trees, "/tree", host=arguments.host, marker=marker)
            found += page.trees
            if (marker := page.marker) is None:
                break
    if arguments.json:
        show_json(Trees(found))
    else:
        say(*[line for each in found for line in _lines(each)][:-1] or ["There are no providers."])


def _lines(shown: Tree) -> Iterator[str]:
    depths: dict[str | None, int] = {None: -4}
    for provider in shown.providers:
        depth = depths[provider.uuid] = depths[provider.parent_uuid] + 4
        title = f"└ {provider.name}" if depth else f"{provider.name} ({_summary(shown)})"
        yield " " * max(0, depth - 2) + title
        yield from _details(provider, depth + 2)
        if not depth:
            yield from _hardware(shown)
    if shown.pools:
        yield f"  Shares: {', '.join(shown.pools)}"
    yield ""


def _summary(shown: Tree) -> str:
    if shown.host is None:
        return f"no host, {counted(shown.servers, 'consumer')}"
    state = f"{shown.state}: {shown.disabled_reason}" if shown.disabled_reason else shown.state
    return f"host {shown.host}, zone {shown.zone}, {state}, {counted(shown.servers, 'server')}"


def _details(provider: TreeProvider, indent: int) -> Iterator[str]:
    rows = [
        (name, h.used, h.capacity, h.total, h.reserved, f"{h.allocation_ratio:g}", _units(h))
        for name, h in provider.inventories.items()
    ]
    headings = "Resource", ">Used", ">Capacity", ">Total", ">Reserved", ">Ratio", "Units"
    yield from table(headings, rows, indent) if rows else ()
    if provider.traits:
        margin = " " * indent
        listed = f"Traits: {' '.join(provider.traits)}"
        yield from textwrap.wrap(
            listed, 100, initial_indent=margin, subsequent_indent=margin + " " * 8
        )
    if provider.aggregates:
        yield f"{' ' * indent}Aggregates: {', '.join(provider.aggregates)}"


def _hardware(shown: Tree) -> Iterator[str]:
    """Show a node's NUMA cells and its pools of devices, if it has any."""
    if shown.cells:
        headings = "NUMA cell", ">Free PCPU", ">Used VCPU", ">Used MB", "Free huge pages"
        yield from table(headings, [_cell(cell) for cell in shown.cells], 2)
    if shown.devices:
        headings = "PCI devices", "Type", ">Cell", ">Free", "Tags"
        yield from table(headings, [_devices(pool) for pool in shown.devices], 2)


def _cell(cell: TreeCell) -> tuple[str | int, ...]:
    huge = (f"{p.free:,} of {p.total:,} x {_size(p.size_kb)}" for p in cell.pages[1:] if p.total)
    shared = f"{cell.shared_used:,} on {cell.shared_cpus:,}"
    memory = f"{cell.memory_used:,} of {cell.memory_mb:,}"
    return str(cell.id), cell.dedicated_free, shared, memory, ", ".join(huge)


def _devices(pool: TreeDevices) -> tuple[str | int, ...]:
    tags = dict(pool.attributes)
    kind = f"{tags.pop('vendor_id', '?')}:{tags.pop('product_id', '?')}", tags.pop("dev_type", "")
    free = pool.free if pool.total is None else f"{pool.free:,} of {pool.total:,}"
    listed = " ".join(f"{key}={value}" for key, value in tags.items())
    return *kind, "" if pool.cell is None else pool.cell, free, listed


def _size(size_kb: int) -> str:
    if size_kb >= 2**20:
        return f"{size_kb / 2**20:g} GiB"
    return f"{size_kb / 2**10:g} MiB" if size_kb >= 2**10 else f"{size_kb} KiB"


def _units(inventory: InventoryUsage) -> str:
    most = "any" if inventory.max_unit == MAX_AMOUNT else f"{inventory.max_unit:,}"
    steps = f" by {inventory.step_size:,}" if inventory.step_size > 1 else ""
    return f"{inventory.min_unit:,} to {most}{steps}"

"""The fleet as it stands: provider trees in full, and every node in brief."""

import bisect
from collections import defaultdict

import numpy as np

from ...objects.errors import NotFound
from ...objects.messages.diagnostics import (
    FleetMap,
    InventoryUsage,
    Tree,
    TreeCell,
    TreeDevices,
    TreePages,
    TreeProvider,
    Trees,
)
from ...providers import Hosts, Provider
from ...providers.host import Host
from ...providers.index.index import Index
from ...providers.numa.devices import DevicePool
from ...providers.numa.topology import NumaCell
from .sandbox import Sandbox
from .scopes import Scopes, host_name, rows_named

_MAIN_CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")


async def trees(sandbox: Sandbox, host: str | None, marker: str | None, limit: int) -> Trees:
    """Return a page of provider trees: all of them, or those that one host uses."""
    index = sandbox.index
    roots = _roots_named(index, host) if host else _all_roots(index)
    start = 0
    if marker and host:  # these are not in order of name
        start = next((n + 1 for n, root in enumerate(roots) if root.name == marker), len(roots))
    elif marker:
        start = bisect.bisect(roots, marker, key=lambda root: root.name)
    page = []
    for root in roots[start : start + limit]:
        await sandbox.throttle()
        page.append(_tree(sandbox, root))
    is_last = start + limit >= len(roots)
    return Trees(page, None if is_last else roots[start + limit - 1].name)


async def fleet_map(sandbox: Sandbox) -> FleetMap:
    """Return every node's zone, state and main resources, in order of name."""
    index, scopes = sandbox.index, Scopes.of(sandbox)

    def in_order() -> list[tuple[str, str, int]]:
        return sorted((host_name(index, r), index.node(r).name, r) for r in scopes.nodes.tolist())

    named = Hosts(index).once("nodes by name", in_order)
    await sandbox.throttle()
    rows = np.array([row for _, _, row in named], np.intp)
    hosts, zones = Hosts(index, rows), np.empty(len(index.roots), object)
    for zone, members in scopes.zones.items():
        zones[members] = zone
    states = np.where(scopes.available, "up", np.where(scopes.up, "disabled", "down"))
    return FleetMap(
        [host for host, _, _ in named],
        [node for _, node, _ in named],
        zones[rows].tolist(),
        states[rows].tolist(),
        hosts.instances.astype(int).tolist(),
        {name: hosts.used(name).astype(int).tolist() for name in _MAIN_CLASSES},
        {name: hosts.capacity(name).astype(int).tolist() for name in _MAIN_CLASSES},
    )


def _all_roots(index: Index) -> list[Provider]:
    forest = index.forest
    return Hosts(index).once(
        "roots by name",
        lambda: sorted((forest.providers[uuid] for uuid in forest.trees), key=lambda p: p.name),
    )


def _roots_named(index: Index, name: str) -> list[Provider]:
    """Return the roots of a named host, node or provider, then of their sharing providers."""
    forest = index.forest
    try:
        roots = sorted(map(index.node, rows_named(index, name)), key=lambda root: root.name)
    except NotFound:
        providers = (p for p in forest.providers.values() if name in (p.name, p.uuid))
        if not (roots := [forest.providers[provider.root_uuid] for provider in providers]):
            raise
    sharing_providers = [
        shared.root_uuid for root in roots for shared in forest.sharing_with(root.uuid)
    ]
    return [
        forest.providers[uuid]
        for uuid in dict.fromkeys([*(r.uuid for r in roots), *sharing_providers])
    ]


def _tree(sandbox: Sandbox, root: Provider) -> Tree:
    index, forest = sandbox.index, sandbox.index.forest
    children: defaultdict[str | None, list[Provider]] = defaultdict(list)
    for member in sorted(forest.trees[root.uuid].values(), key=lambda m: m.name, reverse=True):
        children[member.parent_uuid].append(member)
    listed, waiting = [], [root]
    while waiting:
        listed.append(_tree_provider(index, waiting.pop()))
        waiting += children[listed[-1].uuid]
    sharing_providers = sorted(shared.name for shared in forest.sharing_with(root.uuid))
    servers = forest.usage(root.uuid).consumers
    if (host := index.host_of(root.uuid)) is None:
        return Tree(listed, sharing_providers, servers)
    zone = index.zone_of(host.aggregates) or sandbox.default_zone
    state = Scopes.of(sandbox).state(index.rows[root.uuid])
    topology = index.numa.left(index.rows[root.uuid])
    cells = list(map(_tree_cell, topology.cell_ids, topology.cells)) if topology else []
    pools = (topology and topology.pools) or _unplaced_pools(index, root, host)
    devices = [_tree_devices(root, pool) for pool in pools]
    about = host.name, zone, state, host.disabled_reason
    return Tree(listed, sharing_providers, servers, *about, cells, devices)


def _tree_cell(number: int, cell: NumaCell) -> TreeCell:
    return TreeCell(
        number,
        cell.socket,
        cell.memory_mb,
        cell.memory_used,
        cell.shared_cpus,
        cell.shared_used,
        sum(cell.free_threads),
        cell.threads,
        [TreePages(each.size_kb, each.total, max(each.free, 0)) for each in cell.pages],
    )


def _unplaced_pools(index: Index, root: Provider, host: Host) -> list[DevicePool]:
    """Return the host's pools that only the node's inventory counts."""
    return [
        DevicePool(index.forest.free(root, name), pool.attributes, resource_class=name)
        for pool in host.hypervisor.pci_pools
        if (name := pool.resource_class) in root.inventories
    ]


def _tree_devices(root: Provider, pool: DevicePool) -> TreeDevices:
    inventory = root.inventories.get(pool.resource_class or "")
    total = inventory.total if inventory else None
    return TreeDevices(dict(pool.attributes), pool.numa_node, pool.free, total, pool.resource_class)


def _tree_provider(index: Index, provider: Provider) -> TreeProvider:
    inventories = {
        name: InventoryUsage(
            inventory.total,
            inventory.reserved,
            inventory.allocation_ratio,
            inventory.min_unit,
            inventory.max_unit,
            inventory.step_size,
            inventory.capacity,
            index.forest.used(provider.uuid, name),
        )
        for name, inventory in sorted(provider.inventories.items())
    }
    known = index.aggregates
    aggregates = sorted(known[uuid].name if uuid in known else uuid for uuid in provider.aggregates)
    traits = sorted(provider.traits)
    return TreeProvider(
        provider.uuid, provider.name, provider.parent_uuid, inventories, traits, aggregates
    )

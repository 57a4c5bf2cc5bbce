"""Reports a host's NUMA cells and device pools, and keeps the record of where each guest is pinned.

The record is in the conductor's database. A pinning is stored there before the driver is given it,
and removed only after the guest is gone, so a crash never leaves a guest on CPUs that seem free.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pydantic

from ...objects.errors import ClaimRefused, KilonovaError, Unavailable
from ...objects.messages.servers import Route, Stage
from ...objects.spec_view import read_spec
from ...providers import Provider
from ...providers.numa.aliases import devices_of
from ...providers.numa.cells import HostCell
from ...providers.numa.devices import DevicePool
from ...providers.numa.flavors import layout_of
from ...providers.numa.pinning import HeldPinning, NodePinnings, Pinning, check_hardware
from ...rpc import RPC_FAILURES, Context
from ...rpc.hosts import HostsAPI
from ..driver import ComputeDriver, Guest
from ..driver_calls import DriverCalls

LOG = logging.getLogger(__name__)

_MAX_LATE_REPORTS = 8  # of an earlier process, that a report may have to be numbered past
_NODES = pydantic.TypeAdapter(dict[str, NodePinnings], config={"defer_build": True})
_CELLS = pydantic.TypeAdapter(tuple[HostCell, ...], config={"defer_build": True})
_POOLS = pydantic.TypeAdapter(tuple[DevicePool, ...], config={"defer_build": True})

T = TypeVar("T")
Held = Sequence[HeldPinning]


class NumaTracker:
    """Pins a host's guests. The caller does one thing at a time to each server."""

    def __init__(
        self, driver: ComputeDriver, conductor: HostsAPI, host_uuid: str, *, is_plain: bool = False
    ) -> None:
        """A plain host is known to have no cells or pools, and none on record."""
        self._driver, self._calls = driver, DriverCalls(driver)
        self._conductor, self._host_uuid = conductor, host_uuid
        self._nodes: dict[str, NodePinnings] = {}  # by name
        self._is_plain = self._is_loaded = is_plain
        self._lock = asyncio.Lock()

    async def report(self, context: Context, trees: Mapping[str, Sequence[Provider]]) -> None:
        """Report these nodes' cells and pools. One that fails is logged, and keeps what it had."""
        if self._is_plain or not self._conductor.can_pin:
            return
        await self._load(context)
        for name, tree in trees.items():
            try:
                cells, pools = await self._hardware_of(name, tree)
            except Exception as error:
                LOG.error("The NUMA cells and devices of %r were not reported: %s", name, error)
                continue
            async with self._lock:
                known = self._nodes.get(name) or NodePinnings("")
                if cells or pools or known.cells or known.pools:
                    node = replace(known, cells=cells, pools=pools).on(tree)
                    _warn_of_lost_cpus(name, known, node)
                    await self._store(context, name, node)

    async def pin(self, context: Context, guest: Guest) -> Guest:
        """Return a guest that is about to be built, with its pinning if it needs one."""
        return _with(guest, await self._add(context, guest, None))

    async def as_pinned(self, context: Context, guest: Guest) -> Guest:
        """Return a guest that is already here, with the pinning that it has."""
        await self._load(context)
        return _with(guest, _running(self._held_by(guest.uuid)))

    async def to_start_again(self, context: Context, guest: Guest) -> Guest:
        """Return a guest that is already here, with a pinning that suits its flavor.

        A resize in place that could not be undone leaves it the pinning of its other size.
        """
        as_it_is, node = await self.as_pinned(context, guest), self._nodes.get(guest.node)
        if node and node.cells:
            spec = read_spec(guest.spec.obj_to_primitive())
            if not (as_it_is.pinning or Pinning()).suits(layout_of(spec.flavor, spec.image)):
                return await self.pin(context, guest)
        return as_it_is

    async def release(self, context: Context, uuid: str) -> None:
        """Free all that a server had here, now that its guest is gone."""
        await self._edit(context, uuid, lambda held: ())

    async def before_stage(
        self, context: Context, stage: Stage, guest: Guest, route: Route
    ) -> Guest:
        """Return the guest with the pinning that it has, or is to have, at this end of a move."""
        await self._load(context)
        new, old = _split(self._held_by(guest.uuid), route)
        if stage is Stage.PREPARE or (stage is Stage.RECEIVE and not new):
            new = await self._add(context, guest, route)
        if stage is Stage.RECEIVE:
            await self._edit(context, guest.uuid, lambda held: _started(held, route))
        at_destination = stage in (Stage.PREPARE, Stage.RECEIVE, Stage.CLEAR)
        return _with(guest, new if at_destination else _running(old))

    async def after_stage(self, context: Context, stage: Stage, uuid: str, route: Route) -> None:
        """Free the pinning of the copy that a stage has removed."""
        if stage is Stage.RELEASE:
            await self._edit(context, uuid, lambda held: _real(_split(held, route)[0]))
        elif stage in (Stage.CLEAR, Stage.RESTORE):
            await self._edit(context, uuid, lambda held: _real(_split(held, route)[1]))

    async def in_doubt(self, context: Context, guests: Collection[str]) -> set[str]:
        """Return the servers that have a pinning but no guest, or that have two pinnings."""
        await self._load(context)
        doubtful, seen = set(), set()
        for node in self._nodes.values():
            for each in node.held:
                if each.server_uuid in seen or each.server_uuid not in guests:
                    doubtful.add(each.server_uuid)
                seen.add(each.server_uuid)
        return doubtful

    async def settle(self, context: Context, uuid: str, has_guest: bool) -> None:
        """Free what a build or a move left behind, if it ended while this host was away."""
        providers = await self._conductor.get_provider_tree(context, self._host_uuid)
        own = [each["uuid"] for each in providers if each["host_uuid"] == self._host_uuid]
        consumers = await self._conductor.get_allocations(context, own)
        held = self._held_by(uuid)
        if len(held) > 1 and held[-1].move in consumers:
            return  # it is still being resized in place
        if not has_guest and uuid not in consumers:
            await self.release(context, uuid)
        elif len(held) > 1:
            await self._edit(context, uuid, lambda held: _real(_running(held)))

    async def _hardware_of(
        self, name: str, tree: Sequence[Provider]
    ) -> tuple[tuple[HostCell, ...], tuple[DevicePool, ...]]:
        cells = await self._ask("get_numa_cells", name, _CELLS)
        pools = await self._ask("get_device_pools", name, _POOLS)
        check_hardware(cells, pools)
        root = next(provider for provider in tree if provider.parent_uuid is None)
        for pool in pools:
            inventory = root.inventories.get(str(pool.resource_class))
            if inventory is None or inventory.total != pool.free:
                raise ValueError(f"the node's inventory must be {pool.free} {pool.resource_class}.")
        return cells, pools

    async def _ask(
        self, method: str, name: str, shape: pydantic.TypeAdapter[tuple[T, ...]]
    ) -> tuple[T, ...]:
        if getattr(type(self._driver), method) is getattr(ComputeDriver, method):
            return ()  # this spares a driver of thousands of nodes as many calls
        subject = f'answer {method} for "{name}"'
        listed: Any = await self._calls.ask(subject, getattr(self._driver, method), name)
        # A driver may have given lists for sets, so all is read again as it will be stored.
        return shape.validate_python(shape.dump_python(tuple(listed), warnings=False))

    async def _add(self, context: Context, guest: Guest, route: Route | None) -> Held:
        """Pin a guest afresh and store that. Only a resize in place keeps what it had."""
        await self._load(context)
        async with self._lock:
            node = self._nodes.get(guest.node) or NodePinnings("")
            others = [each for each in node.held if each.server_uuid != guest.uuid]
            kept: Held = ()
            if route and route.in_place:
                # An empty pinning stands for a size that has no topology.
                own = [each for each in node.held if each.server_uuid == guest.uuid]
                kept = _running(_split(own, route)[1]) or [HeldPinning(guest.uuid, Pinning())]
            pinning = self._pinning_for(guest, node.holding([*others, *kept]))
            new = HeldPinning(
                guest.uuid, pinning, route.uuid if route else None, awaited=bool(route)
            )
            held = [*others, *kept, new] if _real([*kept, new]) else others
            if tuple(held) != node.held:
                try:
                    await self._store(context, guest.node, node.holding(held))
                except BaseException:
                    self._remember(guest.node, node)  # the next report undoes what may be stored
                    raise
            return [new]

    def _pinning_for(self, guest: Guest, node: NodePinnings) -> Pinning:
        devices = node.devices_in(claimed := guest.allocations.get(node.uuid, {}))
        # Reading a spec takes time, which a host with no cells spends only to refuse a guest.
        if not (node.cells or any(key.startswith("hw:") for key in guest.spec.flavor.extra_specs)):
            return Pinning(devices=devices)
        spec, settings = read_spec(guest.spec.obj_to_primitive()), self._driver.settings
        if (layout := layout_of(spec.flavor, spec.image)) is None:
            return Pinning(devices=devices)
        if not self._conductor.can_pin:
            raise ClaimRefused("Pinning a guest needs conductor RPC 1.2, and the cap is lower.")
        by_class = settings.filter_scheduler.pci_in_placement
        asked = devices_of(spec, settings.pci.alias, by_class) if devices else ()
        packed = settings.compute.packing_host_numa_cells_allocation_strategy
        return node.pin_claimed(layout, asked, claimed, packed=packed)

    async def _edit(self, context: Context, uuid: str, edit: Callable[[Held], Held]) -> None:
        """Change a server's pinnings. If that cannot be stored now, the next report stores it."""
        try:
            await self._load(context)
            async with self._lock:
                for name, node in list(self._nodes.items()):
                    own = [each for each in node.held if each.server_uuid == uuid]
                    if own and (edited := list(edit(own))) != own:
                        others = [each for each in node.held if each.server_uuid != uuid]
                        await self._store(context, name, node.holding([*others, *edited]))
        except (KilonovaError, *RPC_FAILURES) as error:
            LOG.warning("Could not report the pinning of the server %s: %s", uuid, error)

    async def _load(self, context: Context) -> None:
        if not self._is_loaded and self._conductor.can_pin:
            async with self._lock:
                if not self._is_loaded:
                    stored = await self._conductor.get_pinnings(context, self._host_uuid)
                    self._nodes, self._is_loaded = _NODES.validate_python(stored), True

    async def _store(self, context: Context, name: str, node: NodePinnings) -> None:
        if node != self._nodes.get(name):
            self._remember(name, node)
        for _ in range(_MAX_LATE_REPORTS):
            if await self._conductor.report_pinnings(context, self._host_uuid, self._nodes[name]):
                return
            self._remember(name, node)
        raise Unavailable(f'Another process is reporting the pinnings of "{name}".')

    def _remember(self, name: str, node: NodePinnings) -> None:
        """Make this the node's state, under a generation that has not been sent yet."""
        self._nodes[name] = replace(node, generation=self._nodes.get(name, node).generation + 1)

    def _held_by(self, uuid: str) -> Held:
        return [h for node in self._nodes.values() for h in node.held if h.server_uuid == uuid]


def _split(held: Held, route: Route) -> tuple[Held, Held]:
    """Return the pinning that a move brought, and those from before it."""
    return [h for h in held if h.move == route.uuid], [h for h in held if h.move != route.uuid]


def _started(held: Held, route: Route) -> Held:
    return [replace(each, awaited=False) if each.move == route.uuid else each for each in held]


def _running(held: Held) -> Held:
    """Return the pinning with which the guest was last started, or else the one that it came with.

    A live move that times out at its last stage leaves the guest here without having started it.
    """
    return [each for each in held if not each.awaited][-1:] or held[:1]


def _real(held: Held) -> Held:
    return [each for each in held if each.pinning != Pinning()]


def _with(guest: Guest, held: Held) -> Guest:
    return replace(guest, pinning=held[-1].pinning) if _real(held) else guest


def _warn_of_lost_cpus(name: str, before: NodePinnings, after: NodePinnings) -> None:
    dedicated = {cpu for cell in after.cells for cpu in cell.dedicated_cpus}
    for each in after.held if before.cells != after.cells else ():
        if lost := sorted(each.pinning.cpus - dedicated):
            LOG.warning(
                "The server %s is pinned to the CPUs %s, which are no longer dedicated on %r. "
                "Move it, or put them back.",
                *(each.server_uuid, lost, name),
            )

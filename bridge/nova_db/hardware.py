"""Reads the NUMA cells, PCI devices and pinnings of a Nova deployment once, for a snapshot."""

from collections import defaultdict

import orjson
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidProvider, KilonovaError
from ...providers.numa.nova_records import NovaDevice, node_from_nova
from ...providers.numa.pinning import NodePinnings
from ...settings import Settings, SettingsError
from . import source, tables
from .once import read_once
from .source import rows_of
from .table_poller import TablePoller

_NODES = "SELECT id, uuid, numa_topology, pci_stats FROM compute_nodes WHERE deleted = 0"
_GUESTS = """
    SELECT n.id, i.uuid, e.numa_topology
    FROM instances i
    JOIN instance_extra e ON e.instance_uuid = i.uuid
    JOIN compute_nodes n ON n.host = i.host AND n.hypervisor_hostname = i.node AND n.deleted = 0
    WHERE i.deleted = 0 AND e.numa_topology IS NOT NULL
"""
_DEVICES = """
    SELECT compute_node_id, d.instance_uuid, vendor_id, product_id, dev_type, numa_node,
        request_id, pci_requests
    FROM pci_devices d LEFT JOIN instance_extra e ON e.instance_uuid = d.instance_uuid
    WHERE d.deleted = 0 AND status IN ('claimed', 'allocated') AND d.instance_uuid IS NOT NULL
    ORDER BY d.id
"""


async def read_nova_hardware(settings: Settings) -> tuple[list[NodePinnings], dict[str, str]]:
    """Return each compute node's hardware, and why any cell or node could not be read.

    Raises if the API database cannot be read.
    """
    nodes, unread = list[NodePinnings](), dict[str, str]()
    cells = TablePoller(tables.CELL_MAPPINGS)

    async def read_api(snapshot: AsyncConnection) -> None:
        cells.apply(await cells.poll(snapshot, None))

    async def read_cell(snapshot: AsyncConnection) -> None:
        guests: defaultdict[int, dict[str, str]] = defaultdict(dict)
        devices: defaultdict[int, list[NovaDevice]] = defaultdict(list)
        for node_id, uuid, topology in await rows_of(snapshot, _GUESTS):
            guests[node_id][uuid] = topology
        for node_id, *device, request_id, requests in await rows_of(snapshot, _DEVICES):
            devices[node_id].append(NovaDevice._make([*device, _physnet(requests, request_id)]))
        for id_, uuid, topology, pools in await rows_of(snapshot, _NODES):
            try:
                nodes.append(node_from_nova(uuid, topology, pools, guests[id_], devices[id_]))
            except InvalidProvider as error:
                unread[f"the node {uuid}"] = str(error)

    api = source.api_database(settings)
    await read_once(settings, api, source.API, tables.CELL_MAPPINGS, work=read_api)
    for cell in sorted(cells, key=lambda cell: cell.name):
        try:
            database = source.cell_database(settings, cell.name, cell.url)
            await read_once(settings, database, source.CELL, work=read_cell)
        except (KilonovaError, SettingsError) as error:
            unread[f"the cell {cell.name!r}"] = str(error)
    return nodes, unread


def _physnet(requests: str | None, request_id: str | None) -> str | None:
    """Return the physical network that a device was asked for on, if it serves a port."""
    try:
        specs = (
            each["spec"]
            for each in orjson.loads(requests or "[]")
            if each.get("request_id") == request_id
        )
        return next((spec.get("physical_network") for listed in specs for spec in listed), None)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None  # the device is still copied, into a pool of its kind

"""The routes from which a snapshot copies NUMA cells, pinnings and PCI devices."""

from typing import Annotated
from uuid import UUID

import orjson
from fastapi import APIRouter, Query, Request, Response

from ...store.queries.hardware import hosts_by_pci_pools, list_pinnings
from ..common.backend import TheBackend

router = APIRouter()

MAX_NODES = 500


@router.get("/pinnings")
async def show_pinnings(
    request: Request,
    backend: TheBackend,
    marker: UUID | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_NODES)] = MAX_NODES,
) -> Response:
    """Show each node's NUMA cells and device pools, and where its guests are pinned."""
    nodes = await list_pinnings(backend.store, str(marker) if marker else None, limit)
    links = []
    if len(nodes) == limit:
        following = request.url.include_query_params(marker=nodes[-1].uuid)
        links.append({"rel": "next", "href": str(following)})
    return _json({"nodes": nodes, "nodes_links": links})


@router.get("/pci")
async def show_pci(backend: TheBackend) -> Response:
    """Show the PCI aliases, and the pools of the hosts that put no device in a NUMA cell."""
    aliases = [alias.model_dump(exclude_none=True) for alias in backend.settings.pci.alias]
    found = await hosts_by_pci_pools(backend.store)
    unplaced = [{"pools": pools, "hosts": hosts} for pools, hosts in found.items()]
    return _json({"aliases": aliases, "unplaced": unplaced})


def _json(document: object) -> Response:
    return Response(orjson.dumps(document, default=sorted), media_type="application/json")

"""The handlers that list nodes, with their filters, order and paging."""

from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import JSONResponse

from ...store.inventory.baremetal import NodeListing, list_nodes
from ..common.backend import Backend, TheBackend, base_url
from ..common.errors import ApiError
from ..common.microversions import Microversion
from . import versions, views
from .fields import Group, ResourceClass, Uuid

router = APIRouter()

Word = Annotated[str | None, Query(max_length=255)]
SortKey = Literal[
    "id",
    "uuid",
    "name",
    "driver",
    "resource_class",
    "conductor_group",
    "provision_state",
    "power_state",
    "maintenance",
    "instance_uuid",
    "created_at",
    "updated_at",
    "provision_updated_at",
]


async def _listing(
    backend: TheBackend,
    version: Microversion,
    resource_class: ResourceClass | None = None,
    conductor_group: Group | None = None,
    provision_state: Word = None,
    driver: Word = None,
    maintenance: bool | None = None,
    instance_uuid: Uuid | None = None,
    associated: bool | None = None,
    sort_key: SortKey = "id",
    sort_dir: Literal["asc", "desc"] = "asc",
    limit: Annotated[int, Query(ge=0)] = 0,
    marker: Uuid | None = None,
) -> NodeListing:
    filters = {
        "resource_class": resource_class,
        "conductor_group": conductor_group,
        "provision_state": provision_state,
        "driver": driver,
        "maintenance": maintenance,
        "instance_uuid": instance_uuid,
    }
    equal = {name: value for name, value in filters.items() if value is not None}
    versions.require(version, [sort_key, *equal, *(f"{name} filter" for name in equal)])
    max_limit = backend.settings.kilonova_api.max_limit
    column = "created_at" if sort_key == "id" else sort_key
    return NodeListing(
        min(limit or max_limit, max_limit), equal, associated, column, sort_dir == "desc", marker
    )


WantedListing = Annotated[NodeListing, Depends(_listing)]


@router.get("")
async def list_bare_metal_nodes(
    request: Request,
    backend: TheBackend,
    version: Microversion,
    listing: WantedListing,
    fields: str | None = None,
    detail: bool = False,
) -> JSONResponse:
    if detail:
        versions.require(version, ["detail"])
        if fields is not None:
            raise ApiError(400, "Ask for fields or for detail, not for both.")
    shown = views.chosen_fields(fields, version, views.EVERYTHING if detail else views.SUMMARY)
    return await _page(request, backend, listing, shown)


@router.get("/detail")
async def list_nodes_in_detail(
    request: Request, backend: TheBackend, listing: WantedListing
) -> JSONResponse:
    return await _page(request, backend, listing, views.EVERYTHING)


async def _page(
    request: Request, backend: Backend, listing: NodeListing, fields: Sequence[str]
) -> JSONResponse:
    nodes = await list_nodes(backend.store, listing)
    page: dict[str, object] = {"nodes": [views.show(request, node, fields) for node in nodes]}
    if len(nodes) == listing.limit:
        query = request.url.include_query_params(limit=listing.limit, marker=nodes[-1].uuid).query
        page["next"] = f"{base_url(request)}{request.scope['path']}?{query}"
    return JSONResponse(page)

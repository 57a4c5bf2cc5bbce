"""``images``: the Image API's images, read through the Compute API, as before 2.36."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ...store.catalog.items import ImageRecord
from ...store.queries import catalog
from ...store.queries.conditions import TimeRange
from ..common.auth import AnyUser
from ..common.backend import TheBackend, base_url
from ..common.bodies import timestamp
from ..common.paging import Paging
from ..image.images import visible_image
from .fields import MAX_KEYS, Amount, links
from .history import Time
from .versions import before, served_at

router = APIRouter(
    prefix="/images", dependencies=[Depends(served_at(before(36), "Use /image/v2/images."))]
)

_PROPERTY = "property-"


@router.get("")
@router.get("/detail")
async def list_compute_images(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    pager: Paging,
    name: str | None = None,
    status: str = "active",
    since: Annotated[Time | None, Query(alias="changes-since")] = None,
    server: str | None = None,
    kind: Annotated[str | None, Query(alias="type")] = None,
    min_ram: Annotated[Amount | None, Query(alias="minRam")] = None,
    min_disk: Annotated[Amount | None, Query(alias="minDisk")] = None,
) -> Json:
    if pager.window.limit == 0:
        raise InvalidRequest("limit must be at least 1.")
    properties = {
        key.removeprefix(_PROPERTY): value
        for key, value in request.query_params.items()
        if key.startswith(_PROPERTY)
    }
    if len(properties) > MAX_KEYS:
        raise InvalidRequest(f"Images can be filtered on at most {MAX_KEYS} properties.")
    if server is not None:
        properties["instance_uuid"] = server.rpartition("/")[2]  # it may be a URL
    if kind is not None:
        properties["image_type"] = kind
    wanted = catalog.ImageFilter(
        ids=None if status.lower() == "active" else (),  # every image is active
        name=name,
        visible_to=None if caller.is_admin else caller.project_id,
        community_owner=caller.project_id,
        min_ram=min_ram,
        min_disk=min_disk,
        properties=properties,
        updated=TimeRange(since),
    )
    found = await catalog.list_images(backend.store, wanted, pager.window)
    show = _detail if request.scope["path"].endswith("/detail") else _summary
    return pager.page("images", [show(request, image) for image in found.items], found.next_marker)


@router.get("/{image_id}")
async def show_compute_image(
    image_id: str, request: Request, caller: AnyUser, backend: TheBackend
) -> Json:
    return {"image": _detail(request, await visible_image(backend.store, caller, image_id))}


@router.get("/{image_id}/metadata")
async def list_image_metadata(image_id: str, caller: AnyUser, backend: TheBackend) -> Json:
    return {"metadata": (await visible_image(backend.store, caller, image_id)).properties}


def _summary(request: Request, image: ImageRecord) -> Json:
    href = f"{base_url(request)}/image/v2/images/{image.id}"
    alternate = {"rel": "alternate", "type": "application/vnd.openstack.image", "href": href}
    own = links(request, "images", image.id)
    return {"id": image.id, "name": image.name, "links": [*own, alternate]}


def _detail(request: Request, image: ImageRecord) -> Json:
    return {
        **_summary(request, image),
        "status": "ACTIVE",
        "progress": 100,
        "minRam": image.min_ram,
        "minDisk": image.min_disk,
        "metadata": image.properties,
        "created": timestamp(image.created_at),
        "updated": timestamp(image.updated_at),
        "OS-EXT-IMG-SIZE:size": 0,
    }

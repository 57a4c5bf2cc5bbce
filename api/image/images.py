"""The handlers for images. A new image is active at once, as there is no data to wait for."""

import uuid
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import jsonpointer
import orjson
from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field, ValidationError

from ...objects import ImageMeta
from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...objects.primitives import Json
from ...providers.names import check_trait
from ...providers.provider import MAX_AMOUNT
from ...store import Store
from ...store.catalog.items import IMAGES, Add, Edit, Get, ImageRecord
from ...store.queries import catalog
from ..common.auth import AnyUser, Caller
from ..common.backend import TheBackend
from ..common.bodies import Body, Name, timestamp
from ..common.errors import ApiError, explain
from ..common.paging import Paging
from .order import ImageOrder

Visibility = Literal["public", "community", "shared", "private"]
router = APIRouter()

_MAX_PROPERTIES, _MAX_VALUE_LENGTH = 128, 65535
_MAX_BYTES, _MAX_COPIED_BYTES = 96 * 1024, 8 * 1024
_READ_ONLY = frozenset(
    ("id", "owner", "status", "size", "checksum", "created_at", "updated_at", "self", "file")
)


class ImageFields(Body):
    """The fields of an image that a caller may set. Any other key is a property."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[str, Field(max_length=_MAX_VALUE_LENGTH)]]

    name: Name | None = None
    visibility: Visibility = "shared"
    protected: bool = False
    min_ram: int = Field(default=0, ge=0, le=MAX_AMOUNT)
    min_disk: int = Field(default=0, ge=0, le=MAX_AMOUNT)
    disk_format: Name | None = None
    container_format: Name | None = None
    tags: list[Name] = Field(default=[], max_length=128)


class NewImage(ImageFields):
    """The body of a request to create an image."""

    id: Annotated[uuid.UUID, Field(strict=False)] | None = None


class Patch(Body):
    """One operation of a JSON Patch, on a top-level field or property of an image."""

    op: Literal["add", "replace", "remove"]
    path: Annotated[str, Field(pattern="^/[^/]+$", max_length=512)]
    value: Any = None


async def visible_image(store: Store, caller: Caller, image_id: str) -> ImageRecord:
    """Return an image, or raise NotFound if the caller may not use it."""
    return _visible(caller, await store.read(Get(IMAGES, image_id)))


async def image_to_build(store: Store, caller: Caller, image_id: str) -> ImageRecord:
    """Return the image that a body's ``imageRef`` refers to, if a server can boot from it."""
    try:
        image = await visible_image(store, caller, image_id)
    except NotFound as error:
        raise InvalidRequest(f"{error} imageRef takes an image's UUID.") from None
    properties = image.properties
    if properties.get("cinder_encryption_key_id"):
        raise InvalidRequest("The image is of an encrypted volume, so no server can boot from it.")
    for key in () if properties.get("kernel_id") == "nokernel" else ("kernel_id", "ramdisk_id"):
        try:
            if properties.get(key):
                await visible_image(store, caller, properties[key])
        except NotFound as error:
            raise InvalidRequest(f"The image's {key} is wrong. {error}") from None
    return image


@router.get("")
async def list_images(
    caller: AnyUser,
    backend: TheBackend,
    pager: Paging,
    order: ImageOrder,
    name: str | None = None,
    ids: Annotated[str | None, Query(alias="id", max_length=40_000)] = None,
    owner: str | None = None,
    visibility: Visibility | Literal["all"] | None = None,
    status: str = "active",
    os_hidden: bool = False,
) -> Json:
    wanted_ids = None if ids is None else set(ids.removeprefix("in:").split(","))
    if os_hidden or status != "active":
        wanted_ids = set()  # every image is active, and none is hidden
    wanted = catalog.ImageFilter(
        ids=wanted_ids,
        name=name,
        owner=owner,
        visibility=None if visibility == "all" else visibility,
        visible_to=None if caller.is_admin else caller.project_id,
        # Any member can make a community image, which must not shadow the names that others use.
        community_owner=caller.project_id if visibility is None and ids is None else None,
    )
    found = await catalog.list_images(backend.store, wanted, replace(pager.window, sort=order))
    page: Json = {"images": [_show(image) for image in found.items]}
    if found.next_marker:
        page["next"] = pager.next_path(found.next_marker).removeprefix("/image")
    return page


@router.post("", status_code=201)
async def create_image(body: NewImage, caller: AnyUser, backend: TheBackend) -> Json:
    now = backend.store.clock()
    blank = ImageRecord(str(body.id or uuid.uuid4()), None, caller.project_id, "private", now, now)
    return _show(await backend.store.write(Add(IMAGES, _filled(caller, blank, body))))


@router.get("/{image_id}")
async def show_image(image_id: str, caller: AnyUser, backend: TheBackend) -> Json:
    return _show(await visible_image(backend.store, caller, image_id))


@router.patch("/{image_id}")
async def update_image(
    image_id: str,
    body: Annotated[list[Patch], Field(max_length=2 * _MAX_PROPERTIES)],
    caller: AnyUser,
    backend: TheBackend,
) -> Json:
    def edit(image: ImageRecord) -> ImageRecord:
        fields = {k: v for k, v in _show(_owned(caller, image)).items() if k not in _READ_ONLY}
        for patch in body:
            key = jsonpointer.unescape(patch.path[1:])
            if patch.op != "add" and key not in fields.keys() | _READ_ONLY:
                raise Conflict(f'The image has no property "{key}".')
            if patch.op == "remove" and key not in _READ_ONLY:
                del fields[key]
            else:
                fields[key] = patch.value
        try:
            patched = ImageFields.model_validate(fields)
        except ValidationError as error:
            raise InvalidRequest(explain(error)) from None
        return replace(_filled(caller, image, patched), updated_at=backend.store.clock())

    return _show(await backend.store.write(Edit(IMAGES, image_id, edit)))


@router.put("/{image_id}/file", status_code=204)
async def upload_nothing(
    image_id: str, request: Request, caller: AnyUser, backend: TheBackend
) -> None:
    """Accept an empty upload, and refuse any data. The CLI uploads even an empty input."""
    _owned(caller, await backend.store.read(Get(IMAGES, image_id)))
    if await request.body():
        raise InvalidRequest("kilonova keeps no image data. Create the image without a file.")


@router.delete("/{image_id}", status_code=204)
async def delete_image(image_id: str, caller: AnyUser, backend: TheBackend) -> None:
    def edit(image: ImageRecord) -> None:
        if _owned(caller, image).protected:
            raise ApiError(403, f"The image {image.id} is protected.")

    await backend.store.write(Edit(IMAGES, image_id, edit))


def _visible(caller: Caller, image: ImageRecord) -> ImageRecord:
    if image.visibility not in catalog.VISIBLE_TO_ALL and not caller.may_see(image.owner or ""):
        raise IMAGES.missing(image.id)
    return image


def _owned(caller: Caller, image: ImageRecord) -> ImageRecord:
    if _visible(caller, image).owner != caller.project_id:
        caller.must_be_admin("change another project's image")
    return image


def _filled(caller: Caller, image: ImageRecord, given: ImageFields) -> ImageRecord:
    """Return an image with the given fields, once they and the caller's rights are checked."""
    properties = given.model_extra or {}
    if fixed := _READ_ONLY & properties.keys():
        raise ApiError(403, f"{min(fixed)} is read-only.")
    if len(properties) > _MAX_PROPERTIES or any(not 0 < len(key) <= 255 for key in properties):
        raise InvalidRequest(
            f"An image may have {_MAX_PROPERTIES} properties, with names of 1 to 255 characters."
        )
    if given.visibility == "public" != image.visibility:
        caller.must_be_admin("make an image public")
    fields = {name: getattr(given, name) for name in ImageFields.model_fields}
    fields.update(tags=frozenset(given.tags), properties=dict(properties))
    filled = replace(image, **fields)
    # An earlier release may have stored a larger one, which can still be made smaller.
    if _size(filled) > max(_MAX_BYTES, _size(image)):
        raise InvalidRequest(
            f"An image's properties and tags may have {_MAX_BYTES:,} bytes in all."
        )
    # Refuse now what would fail every build of the image.
    meta_of(filled)
    for key, value in properties.items():
        if key.startswith("trait:"):
            _check_trait(key.removeprefix("trait:"), value)
    return filled


def _size(image: ImageRecord) -> int:
    return len(orjson.dumps([dict(image.properties), list(image.tags)]))


def _check_trait(trait: str, value: str) -> None:
    try:
        check_trait(trait)
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
    if value != "required":
        raise InvalidRequest(f'The value of an image\'s trait:{trait} must be "required".')


def meta_of(image: ImageRecord) -> ImageMeta:
    """Return the versioned ``ImageMeta`` that goes into a RequestSpec."""
    names = ("id", "name", "min_ram", "min_disk", "disk_format", "container_format", "properties")
    meta = ImageMeta.from_glance({n: v for n in names if (v := getattr(image, n)) is not None})
    if len(orjson.dumps(meta.properties.obj_to_primitive())) > _MAX_COPIED_BYTES:
        raise InvalidRequest(
            f"The image properties that Nova defines may have {_MAX_COPIED_BYTES:,} bytes in all, "
            "as they are stored with every server."
        )
    return meta


def _show(image: ImageRecord) -> Json:
    fields = asdict(image)
    return {
        **fields.pop("properties"),
        **fields,
        "tags": sorted(image.tags),
        "status": "active",
        "size": 0,
        "checksum": None,
        "created_at": timestamp(image.created_at),
        "updated_at": timestamp(image.updated_at),
        "self": f"/v2/images/{image.id}",
        "file": f"/v2/images/{image.id}/file",
    }

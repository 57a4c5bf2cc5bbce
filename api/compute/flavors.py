"""``flavors``: flavors, and which projects may use a private one."""

import uuid
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import AfterValidator, Field

from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...objects.primitives import Json
from ...providers.provider import MAX_AMOUNT
from ...store import Store
from ...store.catalog.items import FLAVORS, Add, Edit, FlavorRecord, Get
from ...store.queries import catalog
from ...store.queries.attributes import Attribute, Sort
from ..common.auth import Admin, AnyUser, Caller
from ..common.backend import TheBackend
from ..common.bodies import Body, Name
from ..common.microversions import Microversion, Version
from ..common.paging import Paging
from .fields import Amount, Flag, Positive, links
from .parameters import query_flag
from .versions import as_of, check_fields, check_route, since

router = APIRouter(prefix="/flavors")

_SPANS = {"description": since(55), "extra_specs": since(61)}
_SUMMARY = ("id", "name", "description", "links")
_MAX_PROJECTS = 1000


def _addressable(text: str) -> str:
    if text != text.strip() or text in ("detail", ".", ".."):
        raise ValueError("could not be told apart in a URL")
    return text


FlavorId = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_. -]{0,255}$"), AfterValidator(_addressable)]
Description = Annotated[str, Field(max_length=65535)]
SortKey = Literal[
    "flavorid",
    "name",
    "description",
    "vcpus",
    "memory_mb",
    "root_gb",
    "ephemeral_gb",
    "swap",
    "rxtx_factor",
    "is_public",
    "disabled",
    "vcpu_weight",
]
_SORTED_AS = {  # the other keys are columns
    "flavorid": Attribute(["id"], str.casefold),
    "rxtx_factor": Attribute(["rxtx_factor"], lambda factor: factor or 1.0),
    **dict.fromkeys(("disabled", "vcpu_weight"), Attribute.constant(0)),
}


class NewFlavor(Body):
    """The fields of a new flavor."""

    id: FlavorId | Amount | None = None
    name: Name
    vcpus: Positive
    ram: Positive
    disk: Amount
    ephemeral: Amount = Field(default=0, alias="OS-FLV-EXT-DATA:ephemeral")
    swap: Amount = 0
    rxtx_factor: float = Field(default=1, gt=0, le=MAX_AMOUNT, strict=False)
    is_public: Flag = Field(default=True, alias="os-flavor-access:is_public")
    description: Description | None = None


class CreateFlavor(Body):
    """The body of a request to create a flavor."""

    flavor: NewFlavor


class FlavorDescription(Body):
    """A flavor's description, which is the only field that can be changed."""

    description: Description | None


class UpdateFlavor(Body):
    """The body of a request to change a flavor."""

    flavor: FlavorDescription


class TenantAccess(Body):
    """The project that gains or loses access. The Compute API calls a project a tenant here."""

    tenant: Name


class FlavorAction(Body):
    """A change to the projects that may use a private flavor."""

    add: TenantAccess | None = Field(default=None, alias="addTenantAccess")
    remove: TenantAccess | None = Field(default=None, alias="removeTenantAccess")


async def visible_flavor(store: Store, caller: Caller, flavor_id: str) -> FlavorRecord:
    """Return a flavor, or raise NotFound if the caller may not use it."""
    flavor = await store.read(Get(FLAVORS, flavor_id))
    if not (flavor.is_public or caller.is_admin or caller.project_id in flavor.projects):
        raise FLAVORS.missing(flavor_id)
    return flavor


async def flavor_to_build(store: Store, caller: Caller, reference: str) -> FlavorRecord:
    """Return the flavor that a body's ``flavorRef``, an id or a URL, refers to."""
    try:
        return await visible_flavor(store, caller, reference.rpartition("/")[2])
    except NotFound as error:
        raise InvalidRequest(str(error)) from None


@router.get("")
@router.get("/detail")
async def list_flavors(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    is_public: str = "true",
    min_ram: Annotated[int, Query(alias="minRam")] = 0,
    min_disk: Annotated[int, Query(alias="minDisk")] = 0,
    sort_key: SortKey = "flavorid",
    sort_dir: Literal["asc", "desc"] = "asc",
) -> Json:
    public: bool | None = True  # as in Nova, a member's is_public is ignored
    if caller.is_admin:
        public = None if is_public.lower() == "none" else query_flag("is_public", is_public)
    wanted = catalog.FlavorFilter(
        min_memory_mb=min(max(0, min_ram), MAX_AMOUNT + 1),
        min_root_gb=min(max(0, min_disk), MAX_AMOUNT + 1),
        usable_by=caller.project_id if public else None,
        private_only=public is False,
        hides_others=not caller.is_admin,
    )
    order = Sort(_SORTED_AS.get(sort_key) or Attribute([sort_key]), sort_dir == "desc")
    found = await catalog.list_flavors(backend.store, wanted, replace(pager.window, sort=[order]))
    shown = [_show(request, version, flavor) for flavor in found.items]
    if not request.scope["path"].endswith("/detail"):
        shown = [{key: each[key] for key in _SUMMARY if key in each} for each in shown]
    return pager.page("flavors", shown, found.next_marker)


@router.post("")
async def create_flavor(
    body: CreateFlavor, request: Request, _: Admin, backend: TheBackend, version: Microversion
) -> Json:
    new = body.flavor
    check_fields(version, _SPANS, new.model_fields_set)
    flavor = FlavorRecord(
        str(uuid.uuid4() if new.id in (None, "") else new.id),
        new.name,
        new.vcpus,
        new.ram,
        new.disk,
        new.ephemeral,
        new.swap,
        new.is_public,
        new.description,
        rxtx_factor=new.rxtx_factor,
    )
    return {"flavor": _show(request, version, await backend.store.write(Add(FLAVORS, flavor)))}


@router.get("/{flavor_id}")
async def show_flavor(
    flavor_id: str, request: Request, caller: AnyUser, backend: TheBackend, version: Microversion
) -> Json:
    flavor = await visible_flavor(backend.store, caller, flavor_id)
    return {"flavor": _show(request, version, flavor)}


@router.put("/{flavor_id}")
async def describe_flavor(
    flavor_id: str,
    body: UpdateFlavor,
    request: Request,
    _: Admin,
    backend: TheBackend,
    version: Microversion,
) -> Json:
    check_route(version, since(55))
    edit = Edit(FLAVORS, flavor_id, lambda f: replace(f, description=body.flavor.description))
    return {"flavor": _show(request, version, await backend.store.write(edit))}


@router.delete("/{flavor_id}", status_code=202)
async def delete_flavor(flavor_id: str, _: Admin, backend: TheBackend) -> Response:
    await backend.store.write(Edit(FLAVORS, flavor_id, lambda _: None))
    return Response(status_code=202)


@router.get("/{flavor_id}/os-flavor-access")
async def list_flavor_access(flavor_id: str, _: Admin, backend: TheBackend) -> Json:
    flavor = await backend.store.read(Get(FLAVORS, flavor_id))
    if flavor.is_public:
        raise NotFound(f'"{flavor.name}" is public, so it has no access list.')
    return _access(flavor)


@router.post("/{flavor_id}/action")
async def change_flavor_access(
    flavor_id: str, body: FlavorAction, _: Admin, backend: TheBackend
) -> Json:
    if not (named := body.add or body.remove) or (body.add and body.remove):
        raise InvalidRequest("Send either addTenantAccess or removeTenantAccess.")

    def edit(flavor: FlavorRecord) -> FlavorRecord:
        if body.remove and named.tenant not in flavor.projects:
            raise NotFound(f'The project {named.tenant} has no access to "{flavor.name}".')
        if body.add and (flavor.is_public or named.tenant in flavor.projects):
            raise Conflict(f'The project {named.tenant} may use "{flavor.name}" already.')
        if body.add and len(flavor.projects) >= _MAX_PROJECTS:
            raise InvalidRequest(f"A flavor may be shared with at most {_MAX_PROJECTS} projects.")
        return replace(flavor, projects=flavor.projects ^ {named.tenant})

    return _access(await backend.store.write(Edit(FLAVORS, flavor_id, edit)))


def _access(flavor: FlavorRecord) -> Json:
    projects = sorted(flavor.projects)
    return {"flavor_access": [{"flavor_id": flavor.id, "tenant_id": each} for each in projects]}


def _show(request: Request, version: Version, flavor: FlavorRecord) -> Json:
    fields = {
        "id": flavor.id,
        "name": flavor.name,
        "vcpus": flavor.vcpus,
        "ram": flavor.memory_mb,
        "disk": flavor.root_gb,
        "swap": flavor.swap or (0 if version >= (2, 75) else ""),
        "OS-FLV-EXT-DATA:ephemeral": flavor.ephemeral_gb,
        "OS-FLV-DISABLED:disabled": False,
        "os-flavor-access:is_public": flavor.is_public,
        "rxtx_factor": flavor.rxtx_factor or 1.0,
        "description": flavor.description,
        "extra_specs": flavor.extra_specs,
        "links": links(request, "flavors", flavor.id),
    }
    return as_of(version, _SPANS, fields)

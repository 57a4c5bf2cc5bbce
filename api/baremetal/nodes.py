"""Enrolling, showing, changing and removing one node."""

import uuid
from typing import Annotated

from fastapi import APIRouter, Body, Request
from fastapi.responses import JSONResponse

from ...objects.messages.baremetal import BareMetalNode
from ...store.inventory.baremetal import AddNode, EditNode, FindNode, RemoveNode
from ..common.backend import TheBackend
from ..common.microversions import Microversion
from . import versions, views
from .fields import NewNode
from .patching import MAX_OPERATIONS, PatchOperation, patched

router = APIRouter()


@router.post("", status_code=201)
async def create_node(
    request: Request, backend: TheBackend, version: Microversion, body: NewNode
) -> JSONResponse:
    versions.require(version, body.model_fields_set)
    node = BareMetalNode(
        uuid=body.uuid or str(uuid.uuid4()),
        provision_state="enroll" if versions.has(version, "enroll") else "available",
        power_state=None if versions.has(version, "enroll") else "power off",
        created_at=backend.store.clock(),
        **body.node_fields(),
    )
    node = await backend.store.write(AddNode(node))
    return JSONResponse(views.show(request, node), 201, {"Location": views.address(request, node)})


@router.get("/{node}")
async def show_node(
    request: Request,
    backend: TheBackend,
    version: Microversion,
    node: str,
    fields: str | None = None,
) -> JSONResponse:
    shown = views.chosen_fields(fields, version, views.EVERYTHING)
    return JSONResponse(views.show(request, await backend.store.read(FindNode(node)), shown))


@router.patch("/{node}")
async def update_node(
    request: Request,
    backend: TheBackend,
    version: Microversion,
    node: str,
    patch: Annotated[list[PatchOperation], Body(max_length=MAX_OPERATIONS)],
) -> JSONResponse:
    versions.require(version, (operation.steps[0] for operation in patch))
    given = (each.value for each in patch if each.path in ("/name", "/instance_uuid"))
    may_take = [value for value in given if isinstance(value, str)]
    edit = EditNode(node, lambda stored: patched(stored, patch), may_take)
    return JSONResponse(views.show(request, await backend.store.write(edit)))


@router.delete("/{node}", status_code=204)
async def delete_node(backend: TheBackend, node: str) -> None:
    await backend.store.write(RemoveNode(node))

"""The handlers for ``/resource_classes``."""

import os_resource_classes
from fastapi import Response

from ...objects.errors import Conflict, InvalidRequest, NotFound
from .call import Call
from .parameters import listed
from .routes import Routes
from .schemas import CUSTOM_NAME, Field, ObjectSchema
from .versions import Since

route = Routes(Since.RESOURCE_CLASSES)

NAMED = ObjectSchema(Field("name", CUSTOM_NAME))


@route("GET /resource_classes")
async def list_resource_classes(call: Call) -> Response:
    classes = call.shared.classes
    custom = sorted(await classes.everything() - classes.standard)
    names = (*os_resource_classes.STANDARDS, *custom)
    return call.json_response({"resource_classes": [_shown(name) for name in names]})


@route("POST /resource_classes", body=NAMED, status=201)
async def create_resource_class(call: Call) -> Response:
    name = (await call.body(NAMED))["name"]
    if not await call.shared.classes.create(name):
        raise Conflict(f"Conflicting resource class already exists: {name}.")
    return call.empty_response(201, _path(name))


@route("GET /resource_classes/{name}")
async def show_resource_class(call: Call, name: str) -> Response:
    await _check_exists(call, name)
    return call.json_response(_shown(name))


@route("PUT /resource_classes/{name}", status=201)
async def ensure_resource_class(call: Call, name: str) -> Response:
    if not call.has(Since.PUT_CREATES_CLASS):
        return await _rename(call, name)
    NAMED.check({"name": name}, call.minor, "Invalid resource class")
    is_new = await call.shared.classes.create(name)
    return call.empty_response(201 if is_new else 204, _path(name))


@route("DELETE /resource_classes/{name}", status=204)
async def delete_resource_class(call: Call, name: str) -> Response:
    await _check_is_unused(call, name, "delete")
    await call.shared.classes.delete(name)
    return call.empty_response()


async def _rename(call: Call, name: str) -> Response:
    new_name = (await call.body(NAMED))["name"]
    await _check_is_unused(call, name, "update")
    if new_name != name and not await call.shared.classes.create(new_name, instead_of=name):
        raise Conflict(f"Resource class already exists: {new_name}.")
    return call.json_response(_shown(new_name))


async def _check_exists(call: Call, name: str) -> None:
    if await call.shared.classes.unknown([name]):
        raise NotFound(f"No such resource class {listed([name])}.")


async def _check_is_unused(call: Call, name: str, verb: str) -> None:
    await _check_exists(call, name)
    if name in call.shared.classes.standard:
        raise InvalidRequest(f"Cannot {verb} standard resource class {name}.")
    if name in await call.shared.classes.in_use():
        raise Conflict(f"Error in {verb} resource class {name}: Class is in use in inventory.")


def _path(name: str) -> str:
    return f"/resource_classes/{name}"


def _shown(name: str) -> dict[str, object]:
    return {"name": name, "links": [{"rel": "self", "href": _path(name)}]}

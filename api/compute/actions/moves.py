"""The actions that resize, migrate and evacuate a server."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Literal

import orjson
from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import Field

from ....objects import ImageMeta, load
from ....objects.errors import InvalidRequest
from ....objects.primitives import fields_of
from ....store.servers.details import EditServer
from ...common.bodies import Body, Name, Text
from ...common.errors import ApiError
from ..fields import Flag
from ..flavor_and_image import check_flavor_and_image, known_aliases
from ..flavors import flavor_to_build
from ..server_fields import DiskConfig
from ..versions import since
from .request import ActionRequest

_POLL_SECONDS = 0.05


class Resize(Body):
    """The arguments of the ``resize`` action."""

    flavor: Name | int = Field(alias="flavorRef")
    disk_config: DiskConfig | None = Field(None, alias="OS-DCF:diskConfig")


class Migrate(Body):
    """The arguments of the ``migrate`` action."""

    host: Name | None = None


class LiveMigrate(Body):
    """The arguments of the ``os-migrateLive`` action.

    The sharing providers that the two hosts have in common decide whether disks are copied,
    whatever ``block_migration`` says.
    """

    host: Name | None
    block_migration: Flag | Literal["auto"]
    disk_over_commit: Flag = False
    force: Flag = False  # the scheduler checks the host all the same


class Evacuate(Body):
    """The arguments of the ``evacuate`` action."""

    host: Name | None = None
    shared: Flag = Field(False, alias="onSharedStorage")
    password: Text | None = Field(None, alias="adminPass")  # dropped, as a new server's is
    force: Flag = False


async def resize(action: ActionRequest) -> None:
    body = action.read(Resize)
    record = await flavor_to_build(action.backend.store, action.caller, str(body.flavor))
    flavor = record.as_object()
    spec = fields_of(orjson.loads(action.server.request_spec))
    image = load(spec["image"], expected=ImageMeta) if spec.get("image") else None
    check_flavor_and_image(flavor, image, body.disk_config, known_aliases(action.backend.settings))
    present = fields_of(spec["flavor"])
    # A fleet file's server knows its flavor only by name.
    key = "flavorid" if present.get("flavorid") else "name"
    if getattr(flavor, key) == present.get(key):
        raise InvalidRequest("The server has that flavor already. A resize must change it.")
    await action.backend.conductor.resize_server(action.context, action.server.uuid, flavor)
    if config := body.disk_config:
        edit = EditServer(action.server, lambda details: replace(details, disk_config=config))
        await action.backend.store.write(edit)


async def confirm(action: ActionRequest) -> Response:
    await action.backend.conductor.confirm_resize(action.context, action.server.uuid)
    return Response(status_code=204)


async def revert(action: ActionRequest) -> None:
    await action.backend.conductor.revert_resize(action.context, action.server.uuid)


async def migrate(action: ActionRequest) -> None:
    action.caller.must_be_admin("migrate a server")
    host = None if action.body is None else action.read(Migrate, host=since(56)).host
    await action.backend.conductor.migrate_server(action.context, action.server.uuid, host)


async def migrate_live(action: ActionRequest) -> None:
    action.caller.must_be_admin("live migrate a server")
    body = action.read(LiveMigrate, old_only=("disk_over_commit", 25), force=range(30, 68))
    if body.block_migration == "auto" and action.version < (2, 25):
        raise InvalidRequest('block_migration may be "auto" only from microversion 2.25.')
    conductor = action.backend.conductor
    uuid = await conductor.live_migrate_server(action.context, action.server.uuid, body.host)
    if action.version < (2, 34):
        await _refuse_if_unplaced(action, uuid)


async def _refuse_if_unplaced(action: ActionRequest, migration_uuid: str) -> None:
    """Wait until a host is chosen, and refuse if none is. Callers before 2.34 expect that."""
    backend = action.backend
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(backend.settings.default.rpc_response_timeout):
            while True:
                [move] = await backend.conductor.get_migrations(action.context, [migration_uuid])
                if move.fault:
                    raise ApiError(400, move.fault)
                if move.status not in ("accepted", "preparing"):
                    return
                await asyncio.sleep(_POLL_SECONDS)


async def evacuate(action: ActionRequest) -> Response:
    action.caller.must_be_admin("evacuate a server")
    body = action.read(Evacuate, old_only=("onSharedStorage", 14), force=range(29, 68))
    await action.backend.conductor.evacuate_server(
        action.context, action.server.uuid, body.host, stopped=action.version >= (2, 95)
    )
    return JSONResponse({}) if action.version < (2, 14) else Response()

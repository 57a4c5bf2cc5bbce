"""``POST /servers/{id}/action``: resizing, migrating and evacuating a server."""

import asyncio
import contextlib
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import orjson
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from pydantic import Field, ValidationError

from ...objects.errors import InvalidRequest
from ...objects.primitives import fields_of
from ...rpc import Context
from ...store.records import Server
from ..common.auth import AnyUser, Caller, RpcContext
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body, Name
from ..common.errors import ApiError, explain
from ..common.microversions import Microversion, Version
from . import instance_actions, migrations
from .access import visible_server
from .fields import Flag
from .flavors import check_flavor_fits_image, flavor_to_build
from .versions import before, check_fields, since

B = TypeVar("B", bound=Body)

router = APIRouter()
router.include_router(instance_actions.router)
router.include_router(migrations.router)

_POLL_SECONDS = 0.05


class Resize(Body):
    """The arguments of the ``resize`` action."""

    flavor: Name | int = Field(alias="flavorRef")
    disk_config: Literal["MANUAL"] = Field("MANUAL", alias="OS-DCF:diskConfig")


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
    force: Flag = False


@dataclass(frozen=True)
class _MoveRequest:
    """One action on a server, with everything that its handler uses."""

    server: Server
    body: Any
    caller: Caller
    context: Context
    backend: Backend
    version: Version

    def read(self, model: type[B], *, old_only: tuple[str, int] | None = None, **spans: range) -> B:
        """Validate the action's arguments against a model and the request's microversion.

        ``old_only`` is a field that is required before a microversion, and refused from then on.
        ``spans`` gives the microversions at which other fields exist.
        """
        try:
            parsed = model.model_validate(self.body)
        except ValidationError as error:
            raise ApiError(400, explain(error)) from None
        if old_only:
            name, minor = old_only
            spans[name] = before(minor)
            if self.version.minor < minor and name not in self.body:
                raise InvalidRequest(f"{name} is required before microversion 2.{minor}.")
        check_fields(self.version, spans, self.body)
        if getattr(parsed, "force", False) and not self.body.get("host"):
            raise InvalidRequest("force needs a host.")
        return parsed


@router.post("/servers/{server_id}/action", status_code=202)
async def act(
    server_id: str,
    body: dict[str, Any],
    caller: AnyUser,
    context: RpcContext,
    backend: TheBackend,
    version: Microversion,
) -> Response:
    """Resize, migrate or evacuate a server, or confirm or revert its resize."""
    actions = {
        "resize": _resize,
        "confirmResize": _confirm,
        "revertResize": _revert,
        "migrate": _migrate,
        "os-migrateLive": _migrate_live,
        "evacuate": _evacuate,
    }
    server = await visible_server(backend.store, caller, server_id)
    if len(body) != 1:
        raise InvalidRequest(f"The body must hold one action, not {len(body)}.")
    [(name, arguments)] = body.items()
    if name not in actions:
        known = ", ".join(actions)
        raise InvalidRequest(f'The action "{name[:80]}" is not supported. These are: {known}.')
    return await actions[name](_MoveRequest(server, arguments, caller, context, backend, version))


async def _resize(action: _MoveRequest) -> Response:
    reference = str(action.read(Resize).flavor)
    flavor = await flavor_to_build(action.backend.store, action.caller, reference)
    spec = fields_of(orjson.loads(action.server.request_spec))
    image = fields_of(spec.get("image"))
    check_flavor_fits_image(flavor, image.get("min_ram") or 0, image.get("min_disk") or 0)
    present = fields_of(spec["flavor"])
    # A fleet file's server knows its flavor only by name.
    key = "flavorid" if present.get("flavorid") else "name"
    if getattr(flavor, key) == present.get(key):
        raise InvalidRequest("The server has that flavor already. A resize must change it.")
    await action.backend.conductor.resize_server(action.context, action.server.uuid, flavor)
    return Response(status_code=202)


async def _confirm(action: _MoveRequest) -> Response:
    await action.backend.conductor.confirm_resize(action.context, action.server.uuid)
    return Response(status_code=204)


async def _revert(action: _MoveRequest) -> Response:
    await action.backend.conductor.revert_resize(action.context, action.server.uuid)
    return Response(status_code=202)


async def _migrate(action: _MoveRequest) -> Response:
    action.caller.must_be_admin("migrate a server")
    host = None if action.body is None else action.read(Migrate, host=since(56)).host
    await action.backend.conductor.migrate_server(action.context, action.server.uuid, host)
    return Response(status_code=202)


async def _migrate_live(action: _MoveRequest) -> Response:
    action.caller.must_be_admin("live migrate a server")
    body = action.read(LiveMigrate, old_only=("disk_over_commit", 25), force=range(30, 68))
    if body.block_migration == "auto" and action.version < (2, 25):
        raise InvalidRequest('block_migration may be "auto" only from microversion 2.25.')
    conductor = action.backend.conductor
    uuid = await conductor.live_migrate_server(action.context, action.server.uuid, body.host)
    if action.version < (2, 34):
        await _refuse_if_unplaced(action, uuid)
    return Response(status_code=202)


async def _refuse_if_unplaced(action: _MoveRequest, migration_uuid: str) -> None:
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


async def _evacuate(action: _MoveRequest) -> Response:
    action.caller.must_be_admin("evacuate a server")
    body = action.read(Evacuate, old_only=("onSharedStorage", 14), force=range(29, 68))
    await action.backend.conductor.evacuate_server(action.context, action.server.uuid, body.host)
    return JSONResponse({}) if action.version < (2, 14) else Response()

"""``os-migrations``: the list of every move, for admins."""

import orjson
from fastapi import APIRouter, Request

from ...objects.messages.servers import MoveKind
from ...objects.primitives import Json, fields_of
from ...store.queries import history
from ...store.queries.paging import Window
from ...store.records import Migration
from ..common.auth import AnyUser
from ..common.backend import TheBackend
from ..common.microversions import Microversion
from ..common.paging import Paging
from .fields import number_of
from .history import ChangedWhen, as_shown, precise_timestamp
from .versions import as_of, check_fields, since

router = APIRouter()

_OWNER = dict.fromkeys(("user_id", "project_id"), since(80))
_FIELDS = {"migration_type": since(23), "uuid": since(59), **_OWNER}
_PARAMETERS = {
    **dict.fromkeys(("limit", "marker", "changes-since"), since(59)),
    "changes-before": since(66),
    **_OWNER,
}


@router.get("/os-migrations")
async def list_migrations(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    changed: ChangedWhen,
    instance_uuid: str | None = None,
    status: str | None = None,
    migration_type: MoveKind | None = None,
    host: str | None = None,
    source_compute: str | None = None,
    user_id: str | None = None,
    project_id: str | None = None,
    hidden: bool = False,
) -> Json:
    caller.must_be_admin("list migrations")
    check_fields(version, _PARAMETERS, request.query_params)
    wanted = history.MigrationFilter(
        server_uuid=instance_uuid,
        status=status,
        kind=migration_type,
        user_id=user_id,
        project_id=project_id,
        host=host,
        source_host=source_compute,
        updated=as_shown(changed),
    )
    # No migration is hidden.
    window = Window(0) if hidden else pager.window if version >= (2, 59) else Window()
    found = await history.list_migrations(backend.store, wanted, window)
    shown = [as_of(version, _FIELDS, _shown(each)) for each in found.items]
    return pager.page("migrations", shown, found.next_marker)


def _shown(migration: Migration) -> Json:
    destination = migration.destination
    return {
        "id": number_of(migration.uuid),
        "uuid": migration.uuid,
        "instance_uuid": migration.server_uuid,
        "migration_type": migration.kind,
        "status": migration.status,
        "source_compute": migration.source.host,
        "source_node": migration.source.node,
        "dest_compute": destination.host if destination else None,
        "dest_node": destination.node if destination else None,
        "dest_host": None,  # the address that disks are copied to, which only the driver knows
        "old_instance_type_id": _flavor_number(migration.old_flavor),
        "new_instance_type_id": _flavor_number(migration.new_flavor),
        "user_id": migration.user_id,
        "project_id": migration.project_id,
        "created_at": precise_timestamp(migration.created_at),
        "updated_at": precise_timestamp(migration.updated_at),
    }


def _flavor_number(primitive: str) -> int:
    flavor = fields_of(orjson.loads(primitive))
    return number_of(flavor.get("flavorid") or flavor.get("name") or "")

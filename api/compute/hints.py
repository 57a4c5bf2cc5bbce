"""Checking the scheduler hints of a new server."""

from ...objects import InstanceGroup
from ...objects.errors import InvalidRequest, NotFound
from ...store import Store
from ...store.queries.servers import projects_of
from ..common.auth import Caller
from ..common.backend import Backend
from .server_groups import visible_group
from .server_requests import CreateServer

_GROUP = "group"
# The hints that name other servers, each with the filter that reads it.
_FILTERS = {"same_host": "SameHostFilter", "different_host": "DifferentHostFilter"}


async def hints_of(backend: Backend, caller: Caller, body: CreateServer) -> dict[str, list[str]]:
    """Return a request's hints. Refuse any that the scheduler would ignore."""
    given = body.legacy_hints | body.hints
    hints = {name: [value] if isinstance(value, str) else value for name, value in given.items()}
    for name in sorted(hints.keys() - {_GROUP}):
        if name not in _FILTERS:
            known = ", ".join([_GROUP, *_FILTERS])
            raise InvalidRequest(f'The hint "{name}" is not supported. These are: {known}.')
        if _FILTERS[name] not in backend.settings.filter_scheduler.enabled_filters:
            raise InvalidRequest(
                f'The hint "{name}" would be ignored, as {_FILTERS[name]} is not in '
                "[filter_scheduler] enabled_filters."
            )
        await _check_servers(backend.store, caller, name, {uuid.lower() for uuid in hints[name]})
    return hints


async def group_of(
    store: Store, caller: Caller, hints: dict[str, list[str]]
) -> InstanceGroup | None:
    """Return the server group that the ``group`` hint names, if there is that hint."""
    if (hint := hints.get(_GROUP)) is None:
        return None
    if len(hint) != 1:
        raise InvalidRequest("The hint group takes one UUID.")
    try:
        group = await visible_group(store, caller, hint[0])
    except NotFound as error:
        raise InvalidRequest(f"{error} The hint group takes a group's UUID.") from None
    return InstanceGroup(
        uuid=group.id,
        name=group.name,
        policy=group.policy,
        max_server_per_host=group.max_server_per_host,
    )


async def _check_servers(store: Store, caller: Caller, hint: str, uuids: set[str]) -> None:
    """Refuse servers that the caller cannot see, so a member cannot target another's host."""
    projects = await projects_of(store, uuids)
    known = {uuid for uuid, project in projects.items() if caller.may_see(project)}
    if unknown := uuids - known:
        raise InvalidRequest(f"There is no server {min(unknown)}. The hint {hint} takes UUIDs.")

"""``os-aggregates``: host aggregates, their hosts and their metadata."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import Field

from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...objects.primitives import Json
from ...providers.host import AggregateInfo
from ...store.inventory.aggregates import (
    Edit,
    HostAggregate,
    add_aggregate,
    edit_aggregate,
    folded,
    list_aggregates,
)
from ...store.queries.hosts import aggregates_by_uuid
from ..common.auth import require_admin
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body, Name, Text
from ..common.microversions import Microversion, Version
from .fields import MAX_KEYS, UUID_PATTERN, Key, number_of, uuid_with_number
from .history import precise_timestamp
from .versions import as_of, since

router = APIRouter(prefix="/os-aggregates", dependencies=[Depends(require_admin)])

_ZONE = "availability_zone"
_RATIOS = ("cpu_allocation_ratio", "ram_allocation_ratio", "disk_allocation_ratio")


class AggregateFields(Body):
    """The fields of an aggregate that can be changed."""

    name: Name | None = None
    availability_zone: Name | None = None


class NewAggregate(AggregateFields):
    """The fields of a new aggregate."""

    name: Name


class CreateBody(Body):
    """The body of a request to create an aggregate."""

    aggregate: NewAggregate


class UpdateBody(Body):
    """The body of a request to rename an aggregate or change its zone."""

    aggregate: AggregateFields


class OneHost(Body):
    """The host to add to an aggregate, or to remove from it."""

    host: Name


class Metadata(Body):
    """Changes to an aggregate's metadata. A null value removes its key."""

    metadata: Annotated[dict[Key, Text | None], Field(max_length=MAX_KEYS)]


class AggregateAction(Body):
    """One change to an aggregate's hosts or metadata."""

    add_host: OneHost | None = None
    remove_host: OneHost | None = None
    set_metadata: Metadata | None = None

    def __call__(self, stored: HostAggregate) -> HostAggregate:
        """Return the aggregate as this action leaves it."""
        name = stored.aggregate.name
        if self.add_host:
            if (host := self.add_host.host) in stored.hosts:
                raise Conflict(f'"{host}" is in "{name}" already.')
            return replace(stored, hosts=stored.hosts | {host})
        if self.remove_host:
            if (host := self.remove_host.host) not in stored.hosts:
                raise NotFound(f'"{host}" is not in "{name}".')
            return replace(stored, hosts=stored.hosts - {host})
        assert self.set_metadata
        return replace(stored, aggregate=_with(stored.aggregate, self.set_metadata.metadata))


@router.get("")
async def list_host_aggregates(backend: TheBackend, version: Microversion) -> Json:
    return {"aggregates": [_show(version, each) for each in await list_aggregates(backend.store)]}


@router.post("")
async def create_aggregate(body: CreateBody, backend: TheBackend, version: Microversion) -> Json:
    new = AggregateInfo(str(uuid.uuid4()), body.aggregate.name)
    if zone := body.aggregate.availability_zone:
        new = _with(new, {_ZONE: zone})
    shown = _show(version, await add_aggregate(backend.store, new))
    return {"aggregate": {k: v for k, v in shown.items() if k not in ("hosts", "metadata")}}


@router.get("/{aggregate_id}")
async def show_aggregate(aggregate_id: str, backend: TheBackend, version: Microversion) -> Json:
    found = {each.aggregate.uuid: each for each in await list_aggregates(backend.store)}
    return {"aggregate": _show(version, found[_resolve(aggregate_id, found)])}


@router.put("/{aggregate_id}")
async def update_aggregate(
    aggregate_id: str, body: UpdateBody, backend: TheBackend, version: Microversion
) -> Json:
    zone = body.aggregate.model_dump(include={_ZONE}, exclude_unset=True)
    if not (zone or body.aggregate.name):
        raise InvalidRequest(f"Send name, {_ZONE} or both.")

    def edit(stored: HostAggregate) -> HostAggregate:
        renamed = replace(stored.aggregate, name=body.aggregate.name or stored.aggregate.name)
        return replace(stored, aggregate=_with(renamed, zone))

    return {"aggregate": _show(version, await _edit(backend, aggregate_id, edit))}


@router.post("/{aggregate_id}/action")
async def act_on_aggregate(
    aggregate_id: str, body: AggregateAction, backend: TheBackend, version: Microversion
) -> Json:
    if len(body.model_dump(exclude_none=True)) != 1:
        raise InvalidRequest("Send one of add_host, remove_host and set_metadata.")
    return {"aggregate": _show(version, await _edit(backend, aggregate_id, body))}


@router.delete("/{aggregate_id}")
async def delete_aggregate(aggregate_id: str, backend: TheBackend) -> Response:
    await _edit(backend, aggregate_id, lambda _: None)
    return Response()


async def _edit(backend: Backend, aggregate_id: str, edit: Edit) -> HostAggregate:
    known = await aggregates_by_uuid(backend.store)
    return await edit_aggregate(backend.store, _resolve(aggregate_id, known), edit)


def _resolve(aggregate_id: str, known: Mapping[str, object]) -> str:
    """Return the UUID of the aggregate that a UUID or an integer id refers to."""
    if not re.fullmatch(f"-?[0-9]+|{UUID_PATTERN}", aggregate_id):
        raise InvalidRequest(f"An aggregate's id is an integer, and {aggregate_id[:255]} is not.")
    if not (
        found := aggregate_id if aggregate_id in known else uuid_with_number(aggregate_id, known)
    ):
        raise NotFound(f"There is no aggregate {aggregate_id[:255]}.")
    return found


def _with(aggregate: AggregateInfo, changes: Mapping[str, str | None]) -> AggregateInfo:
    """Return an aggregate with changes made to its metadata. A value of None removes its key."""
    if any(key != _ZONE and key.lower() == _ZONE for key in changes):
        raise InvalidRequest(f"Write {_ZONE} in lower case.")
    if ratio := next((key for key in _RATIOS if changes.get(key) is not None), None):
        raise InvalidRequest(
            f"An aggregate's {ratio} would be ignored. Set allocation_ratio in its hosts' "
            f"inventories, through the Placement API, or {ratio} in their agents' configuration."
        )
    if _ZONE in changes and (not (zone := changes[_ZONE] or "").strip() or ":" in zone):
        raise InvalidRequest(
            "A zone's name cannot be empty or null, or hold a colon. To end a zone, remove its "
            "hosts and delete its aggregates."
        )
    metadata = _merged(aggregate.metadata, changes)
    if len(metadata) > MAX_KEYS:
        raise InvalidRequest(f"An aggregate may have at most {MAX_KEYS} keys of metadata.")
    return replace(aggregate, metadata=metadata)


def _merged(stored: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Apply changes to metadata, in which two keys may not differ only in letter case."""
    metadata = dict(stored)
    for key, value in sorted(changes.items(), key=lambda change: change[1] is not None):
        alike = next((each for each in metadata if folded(each) == folded(key)), key)
        if value is None:
            metadata.pop(key if key in stored else alike, None)
        elif key in metadata or alike == key:
            metadata[key] = value
        else:
            raise InvalidRequest(f'The key "{key}" is too like "{alike}". Use that, or remove it.')
    return metadata


def _show(version: Version, stored: HostAggregate) -> Json:
    aggregate, times = stored.aggregate, stored.times
    fields = {
        "id": number_of(aggregate.uuid),
        "uuid": aggregate.uuid,
        "name": aggregate.name,
        "availability_zone": aggregate.zone,
        "hosts": sorted(stored.hosts),
        "metadata": aggregate.metadata,
        "deleted": False,
        "deleted_at": None,
        "created_at": times and times.created_at and precise_timestamp(times.created_at),
        "updated_at": times and times.updated_at and precise_timestamp(times.updated_at),
    }
    return as_of(version, {"uuid": since(41)}, fields)

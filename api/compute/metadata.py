"""``/servers/{id}/metadata``: a server's own keys and values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.servers import ServerDetails
from ...objects.primitives import Json
from ...store.queries.servers import ListedServer
from ...store.servers.details import EditServer
from ..common.auth import AnyUser
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body
from .access import VisibleServer, check_built, check_unlocked
from .server_fields import MAX_METADATA_ITEMS, Metadata

router = APIRouter(prefix="/servers/{server_id}/metadata")


class AllItems(Body):
    """The items to add to a server's metadata, or to replace it with."""

    metadata: Metadata


class OneItem(Body):
    """The one item to set."""

    meta: Metadata


async def _editable(listed: VisibleServer, caller: AnyUser) -> ListedServer:
    check_unlocked(caller, listed)
    check_built(listed, "change the metadata of")
    return listed


Editable = Annotated[ListedServer, Depends(_editable)]


@router.get("")
async def list_metadata(listed: VisibleServer) -> Json:
    return {"metadata": listed.details.metadata}


@router.put("")
async def replace_metadata(body: AllItems, listed: Editable, backend: TheBackend) -> Json:
    return {"metadata": await _edit(backend, listed, lambda _: body.metadata)}


@router.post("")
async def add_metadata(body: AllItems, listed: Editable, backend: TheBackend) -> Json:
    return {"metadata": await _edit(backend, listed, lambda items: {**items, **body.metadata})}


@router.get("/{key}")
async def show_metadata_item(key: str, listed: VisibleServer) -> Json:
    return {"meta": {key: _value(listed.details.metadata, key)}}


@router.put("/{key}")
async def set_metadata_item(key: str, body: OneItem, listed: Editable, backend: TheBackend) -> Json:
    if body.meta.keys() != {key}:
        raise InvalidRequest("The body must hold the key that is in the URL, and no other.")
    await _edit(backend, listed, lambda items: {**items, **body.meta})
    return {"meta": body.meta}


@router.delete("/{key}", status_code=204)
async def delete_metadata_item(key: str, listed: Editable, backend: TheBackend) -> None:
    def without(items: Mapping[str, str]) -> Mapping[str, str]:
        _value(items, key)
        return {name: value for name, value in items.items() if name != key}

    await _edit(backend, listed, without)


async def _edit(
    backend: Backend, listed: ListedServer, change: Callable[[Mapping[str, str]], Mapping[str, str]]
) -> Mapping[str, str]:
    def edit(details: ServerDetails) -> ServerDetails:
        if len(items := change(details.metadata)) > MAX_METADATA_ITEMS:
            raise InvalidRequest(f"A server may have at most {MAX_METADATA_ITEMS} metadata items.")
        return replace(details, metadata=items)

    _, after = await backend.store.write(EditServer(listed.server, edit))
    return after.metadata


def _value(items: Mapping[str, str], key: str) -> str:
    if key not in items:
        raise NotFound(f'The server has no metadata item "{key[:255]}".')
    return items[key]

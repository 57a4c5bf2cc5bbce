"""``/servers/{id}/tags``: a server's tags."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.servers import ServerDetails
from ...objects.primitives import Json
from ...store.queries.servers import ListedServer
from ...store.servers.details import EditServer
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body
from .access import VisibleServer, check_built
from .fields import links
from .server_fields import MAX_TAGS, TAG_PATTERN, Tags
from .versions import served_at, since

router = APIRouter(prefix="/servers/{server_id}/tags", dependencies=[Depends(served_at(since(26)))])


class AllTags(Body):
    """The tags to replace a server's with."""

    tags: Tags


@router.get("")
async def list_tags(listed: VisibleServer) -> Json:
    return {"tags": listed.details.tags}


@router.put("")
async def replace_tags(body: AllTags, listed: VisibleServer, backend: TheBackend) -> Json:
    await _edit(backend, listed, lambda _: body.tags)
    return {"tags": body.tags}


@router.delete("", status_code=204)
async def delete_tags(listed: VisibleServer, backend: TheBackend) -> None:
    await _edit(backend, listed, lambda _: ())


@router.get("/{tag}", status_code=204)
async def check_tag(tag: str, listed: VisibleServer) -> None:
    _without(listed.details.tags, tag)


@router.put("/{tag}", status_code=201)
async def add_tag(
    tag: Annotated[str, Path(pattern=TAG_PATTERN)],
    listed: VisibleServer,
    request: Request,
    backend: TheBackend,
) -> Response:
    if tag in await _edit(backend, listed, lambda tags: {*tags, tag}):
        return Response(status_code=204)
    location = links(request, f"servers/{listed.server.uuid}/tags", tag)[0]["href"]
    return Response(status_code=201, headers={"Location": location})


@router.delete("/{tag}", status_code=204)
async def delete_tag(tag: str, listed: VisibleServer, backend: TheBackend) -> None:
    await _edit(backend, listed, lambda tags: _without(tags, tag))


async def _edit(
    backend: Backend, listed: ListedServer, change: Callable[[Collection[str]], Collection[str]]
) -> Collection[str]:
    """Change a server's tags, and return those that it had before."""
    check_built(listed, "change the tags of")

    def edit(details: ServerDetails) -> ServerDetails:
        if len(tags := change(details.tags)) > MAX_TAGS:
            raise InvalidRequest(f"A server may have at most {MAX_TAGS} tags.")
        return replace(details, tags=tuple(sorted(tags)))

    before, _ = await backend.store.write(EditServer(listed.server, edit))
    return before.tags


def _without(tags: Collection[str], tag: str) -> set[str]:
    if tag not in tags:
        raise NotFound(f'The server has no tag "{tag[:255]}".')
    return set(tags) - {tag}

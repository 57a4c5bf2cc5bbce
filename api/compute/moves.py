"""Actions on a server. Paths follow ``/compute/v2.1``."""

from typing import Any

from fastapi import APIRouter

from ..auth import AnyUser
from ..backend import TheBackend
from ..errors import ApiError
from .access import visible_server

router = APIRouter()


@router.post("/servers/{server_id}/action", status_code=202)
async def act(server_id: str, body: dict[str, Any], caller: AnyUser, backend: TheBackend) -> None:
    await visible_server(backend.store, caller, server_id)
    raise ApiError(400, f'The action "{next(iter(body), "")[:80]}" is not supported.')

"""The diagnostics API, for admins: explanations, capacity and plans of moves.

No route changes anything. Start with ``routes``, which passes requests on to a scheduler.
``servers``, ``hardware`` and ``shadow`` add the routes that read the store.
"""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from ..common.auth import require_admin
from ..common.bodies import no_other_parameters
from ..common.errors import ApiError
from ..common.mount import Api
from . import routes, servers, shadow

router = APIRouter(dependencies=[Depends(require_admin), Depends(no_other_parameters)])
router.include_router(routes.router)
router.include_router(servers.router)
router.include_router(shadow.router)


def _render_error(request: Request, error: ApiError) -> Response:
    return JSONResponse({"error": {"code": error.status, "message": error.message}}, error.status)


API = Api("/kilonova/v1", router, _render_error, public=frozenset())

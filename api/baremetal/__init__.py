"""The Bare Metal API: a registry of nodes whose hardware is simulated.

Start with ``nodes``. It, ``listing``, ``states`` and ``traits`` hold the handlers, and ``hardware``
holds the state machine.
"""

import json

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse

from ..common.auth import require_admin
from ..common.bodies import no_other_parameters
from ..common.errors import ApiError
from ..common.mount import Api
from . import listing, nodes, states, traits, versions

__all__ = ["API"]


def _render_error(request: Request, error: ApiError) -> JSONResponse:
    blamed = "Client" if error.status < 500 else "Server"
    fault = {"faultcode": blamed, "faultstring": error.message, "debuginfo": None}
    return JSONResponse({"error_message": json.dumps(fault)}, error.status)


def _router() -> APIRouter:
    router, guards = APIRouter(), [Depends(require_admin), Depends(no_other_parameters)]
    router.add_api_route("", versions.list_versions)
    router.add_api_route("/v1", versions.show_version)
    # The listing comes first, or "detail" would be read as a node's name.
    for module in (listing, nodes, states, traits):
        router.include_router(module.router, prefix="/v1/nodes", dependencies=guards)
    return router


API = Api(
    "/baremetal",
    _router(),
    _render_error,
    versions.SERVED,
    public=frozenset({"", "/v1"}),
    headers={
        "X-OpenStack-Ironic-API-Minimum-Version": str(versions.SERVED.minimum),
        "X-OpenStack-Ironic-API-Maximum-Version": str(versions.SERVED.maximum),
    },
    ignores_trailing_slash=True,
)

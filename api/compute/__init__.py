"""The Compute API, at microversions 2.1 to 2.88.

Each resource has a module of handlers. They ask the conductor to build, move and delete servers,
and use the store for the rest. Start with ``builds``, which creates a server, and ``versions``,
which says how a field is tied to a microversion.
"""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from ..common.bodies import no_other_parameters
from ..common.errors import ApiError
from ..common.mount import Api
from . import (
    aggregates,
    builds,
    extra_specs,
    flavors,
    hypervisors,
    moves,
    server_groups,
    servers,
    services,
    versions,
    zones,
)

_KINDS = {
    400: "badRequest",
    401: "unauthorized",
    403: "forbidden",
    404: "itemNotFound",
    405: "badMethod",
    409: "conflictingRequest",
    413: "overLimit",
    415: "badMediaType",
    501: "notImplemented",
    503: "serviceUnavailable",
}


def _render_error(request: Request, error: ApiError) -> Response:
    kind = _KINDS.get(error.status, "computeFault")
    return JSONResponse({kind: {"code": error.status, "message": error.message}}, error.status)


def _router() -> APIRouter:
    router = APIRouter(dependencies=[Depends(no_other_parameters)])
    router.add_api_route("", versions.list_compute_versions)
    router.add_api_route("/v2.1", versions.show_compute_version)
    for resource in (
        servers,
        builds,
        moves,
        flavors,
        extra_specs,
        server_groups,
        aggregates,
        zones,
        services,
        hypervisors,
    ):
        router.include_router(resource.router, prefix="/v2.1")
    return router


API = Api(
    "/compute",
    _router(),
    _render_error,
    versions.MICROVERSIONS,
    public=frozenset({"", "/v2.1"}),
    ignores_trailing_slash=True,
)

"""The Compute API, at microversions 2.1 to 2.96.

Each resource has a module of handlers. They ask the conductor to build, change and delete servers,
and use the store for the rest. Start with ``builds``, which creates a server, and ``versions``,
which says how a field is tied to a microversion. ``actions`` has the stops, moves and the like.
"""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from ..common.errors import ApiError
from ..common.mount import Api
from . import (
    actions,
    aggregates,
    builds,
    extra_specs,
    flavors,
    hypervisors,
    images,
    instance_actions,
    key_pairs,
    limits,
    metadata,
    migrations,
    quotas,
    server_groups,
    servers,
    services,
    tags,
    usage,
    versions,
    zones,
)
from .parameters import check_parameters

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
    router = APIRouter(dependencies=[Depends(check_parameters)])
    router.add_api_route("", versions.list_compute_versions)
    router.add_api_route("/v2.1", versions.show_compute_version)
    for resource in (
        builds,
        servers,
        actions,
        metadata,
        tags,
        instance_actions,
        migrations,
        key_pairs,
        quotas,
        limits,
        usage,
        images,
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
    request_id_header="X-Compute-Request-Id",
    ignores_trailing_slash=True,
)

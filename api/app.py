"""One FastAPI application that serves every API on one port.

Each API is a package that exports a ``common.mount.Api``: a prefix, a router, and an error format.
Before a handler runs, ``RequestMiddleware`` has, in this order:

1. checked the token, itself or with Keystone, unless the path is in ``Api.public`` (401, 503);
2. chosen the microversion from ``Api.microversions`` (400, 406), which the response will echo;
3. read the body, within the size limit (413), and refused NUL and broken Unicode (400).

A handler takes what it needs as annotated parameters, or from the request:

    backend: backend.TheBackend             request.app.state.backend
    caller: auth.AnyUser, or auth.Admin     request.state.caller
    version: microversions.Microversion     request.state.version (None until it is chosen)
    context: auth.RpcContext                request.state.request_id
    what ``Api.lifespan`` yielded           request.state.resources
    the prefix that the client came by      request.state.prefix

Placement's handlers are called by its ``Dispatcher``, and so can have no FastAPI dependencies.
Placement has a policy of its own. Elsewhere a reader may only GET, and a member may do the rest.
``APIRouter(dependencies=[Depends(auth.require_admin)])`` keeps a whole router from members, and
``backend.base_url(request)`` starts a link. Handlers and dependencies are ``async``.

To refuse, raise ``errors.ApiError`` or a ``KilonovaError``: NotFound is 404, Conflict 409,
Unavailable 503, and the others 400, as is a request that fails validation. Each of those, and an
unknown route or method, reaches ``Api.render_error`` as an ``ApiError``.
"""

import contextlib
import functools
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any, NoReturn

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Match

from . import baremetal, compute, dashboard, diagnostics, identity, image, placement
from .common.auth import require_role
from .common.authentication import Authenticator
from .common.backend import Backend
from .common.errors import ApiError
from .common.middleware import RequestMiddleware
from .identity.cache import TokenCache
from .identity.keystone import Keystone
from .identity.login_queue import LoginQueue
from .identity.service_tokens import ServiceTokens
from .identity.tokens import Tokens
from .openapi import ROOT, describe

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_SERVED = (
    identity.API,
    compute.API,
    image.API,
    placement.API,
    baremetal.API,
    diagnostics.API,
    dashboard.API,
    ROOT,
)


@contextlib.asynccontextmanager
async def open_app(backend: Backend, read_only: bool = False) -> AsyncIterator[FastAPI]:
    """Build the application, and keep what its APIs use open until the context ends.

    With ``read_only``, as in a shadow, every request that could change the cloud is refused.
    """
    tokens = await Tokens.load(backend)
    app = FastAPI(
        title="kilonova",
        version=version("kilonova"),
        redirect_slashes=False,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        exception_handlers={
            HTTPException: _raise_to_middleware,
            RequestValidationError: _raise_to_middleware,
        },
    )
    app.state.backend, app.state.tokens = backend, tokens
    app.state.logins = LoginQueue()
    app.router.routes += _routes(read_only)
    describe(app, _SERVED)
    async with contextlib.AsyncExitStack() as stack:
        authenticator, app.state.keystone = Authenticator(tokens), None
        if (options := backend.settings.keystone_authtoken).in_use:
            keystone = stack.enter_context(contextlib.closing(Keystone(options)))
            cache = TokenCache(keystone.check, options.token_cache_time, backend.store.clock)
            pairs = ServiceTokens(cache, keystone, options)
            authenticator = Authenticator(cache, pairs, keystone.public_url)
            app.state.keystone = keystone

        resources: dict[str, Any] = {}
        for api in _SERVED:
            if api.lifespan:
                resources[api.prefix] = await stack.enter_async_context(api.lifespan(backend))
        settings = backend.settings
        at_root = placement.API if settings.kilonova_api.placement_at_root else None
        if not read_only:  # a shadow's guard is a dependency, which only FastAPI would run
            app.add_middleware(placement.Dispatcher, placement.API)
        app.add_middleware(RequestMiddleware, _SERVED, resources, authenticator, settings, at_root)
        yield app


@functools.cache
def _routes(read_only: bool) -> list[BaseRoute]:
    """Return every API's routes. A process's applications share them, as they are slow to build."""
    router = APIRouter()
    for api in _SERVED:
        tag = api.prefix[1:] or "root"
        guards = [] if api is placement.API else [Depends(require_role)]
        if read_only and api not in (identity.API, diagnostics.API):
            guards.append(Depends(_refuse_changes))
        router.include_router(api.router, prefix=api.prefix, tags=[tag], dependencies=guards)
    return router.routes


async def _refuse_changes(request: Request) -> None:
    if request.method not in ("GET", "HEAD"):
        raise ApiError(403, "This is a shadow, which only watches. Nothing can be changed from it.")


async def _raise_to_middleware(request: Request, error: Exception) -> NoReturn:
    """Pass an error on to the middleware, as FastAPI's own handlers would use its own format."""
    if isinstance(error, HTTPException) and error.detail in ("Not Found", "Method Not Allowed"):
        routes = list(iter_route_contexts(request.app.routes))
        allowed = ", ".join(
            method
            for method in _METHODS
            if any(r.matches({**request.scope, "method": method})[0] is Match.FULL for r in routes)
        )
        message = f"{request.method} {request.scope['path']} is not served."
        if error.status_code == 405:
            message += f" Use {allowed}."
            raise ApiError(405, message, headers={"Allow": allowed}, cause=error)
        raise ApiError(404, f"{message} /docs lists what is.", cause=error)
    raise error

"""Passing a request straight to its Placement handler.

Those handlers take nothing from FastAPI but the request. Its search through the routes of every
API, and its handling of parameters, would cost more than most of them do.
"""

from collections import defaultdict

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from ..common.mount import Api


class Dispatcher:
    """Middleware that serves one API's routes. Any other request, even a wrong one, goes on."""

    def __init__(self, app: ASGIApp, api: Api) -> None:
        self._app, self._prefix = app, api.prefix
        # By method, and by the number of parts in the path.
        self._routes: defaultdict[tuple[str, int], list[APIRoute]] = defaultdict(list)
        for route in api.router.routes:
            assert isinstance(route, APIRoute)
            for method in route.methods or ():
                self._routes[method, route.path.count("/")].append(route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(self._prefix):
            path = scope["path"].removeprefix(self._prefix)
            for route in self._routes.get((scope["method"], path.count("/")), ()):
                if match := route.path_regex.match(path):
                    scope["path_params"] = match.groupdict()
                    response = await route.endpoint(Request(scope, receive))
                    await response(scope, receive, send)
                    return
        await self._app(scope, receive, send)

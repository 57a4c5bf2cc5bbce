"""Declaring a route: when it appeared, and what the OpenAPI document says of it."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from ..common.errors import ApiError
from .call import Call
from .media import JSON, accepts
from .rules import PROJECT_USAGES, RULE_OF_ROUTE
from .schemas import STRING, RequestSchema
from .versions import LATEST, Since

Handler = Callable[..., Awaitable[Response]]


class Routes:
    """A decorator that declares one module's routes.

    A handler takes a ``Call``, and then the parts of its path by name.
    """

    def __init__(self, since: Since = Since.ALWAYS) -> None:
        self.router = APIRouter()
        self._since = since

    def __call__(
        self,
        line: str,
        *,
        since: Since | None = None,
        status_before: int = 404,
        body: RequestSchema | None = None,
        query: RequestSchema | None = None,
        status: int = 200,
    ) -> Callable[[Handler], Handler]:
        """Declare the route in ``line``, such as ``GET /traits``.

        Before the microversion ``since``, it responds with ``status_before``. ``body`` and
        ``query`` go into the OpenAPI document: the handler checks them when it reads them.
        """
        method, _, path = line.partition(" ")
        first = since or self._since
        rule = RULE_OF_ROUTE[line] if path else None  # anyone may ask for the versions

        def declare(handler: Handler) -> Handler:
            async def endpoint(request: Request) -> Response:
                call = Call(request, request.state.version.minor, request.state.resources)
                if rule:
                    call.shared.policy.check(rule, request.state.caller, _target(rule, request))
                if not call.has(first):
                    raise ApiError(status_before, f"{line} needs microversion 1.{first.value}.")
                if path and method == "GET" and not accepts(request, JSON):
                    raise ApiError(406, f"Only {JSON} is provided.")
                if body:
                    await call.content()  # a wrong media type comes before a missing provider
                return await handler(call, **request.path_params)

            self.router.add_api_route(
                path,
                endpoint,
                methods=[method],
                name=handler.__name__,
                description=f"From microversion 1.{first.value}. Shown as at 1.{LATEST.value}.",
                status_code=status,
                openapi_extra=_described(path, body, query),
            )
            return handler

        return declare


def _target(rule: str, request: Request) -> dict[str, object]:
    """Return the values that a rule may name, as in ``%(project_id)s``."""
    if rule == PROJECT_USAGES:
        return {"project_id": request.query_params.get("project_id")}
    caller = request.state.caller
    return {"project_id": caller.project_id or None, "user_id": caller.user_id}


def _described(
    path: str, body: RequestSchema | None, query: RequestSchema | None
) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": STRING}
        for name in re.findall(r"{(\w+)}", path)
    ]
    if query:
        schema = query.at(LATEST)
        # A parameter that takes a suffix is shown without one.
        suffixed = {p[1 : p.index("(")]: s for p, s in schema.get("patternProperties", {}).items()}
        parameters += [
            {"name": n, "in": "query", "required": n in schema.get("required", ()), "schema": s}
            for n, s in (suffixed | schema["properties"]).items()
        ]
    described: dict[str, Any] = {"parameters": parameters}
    if body:
        content = {JSON: {"schema": body.at(LATEST)}}
        described["requestBody"] = {"required": True, "content": content}
    return described

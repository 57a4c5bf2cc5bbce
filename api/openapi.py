"""The route at the root of the port, and the OpenAPI document."""

import functools
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from . import dashboard
from .common.auth import TOKEN_HEADER
from .common.microversions import HEADER
from .common.mount import Api, wants_page
from .identity import render_error

router = APIRouter()


@router.get("/", include_in_schema=False)
async def home(request: Request) -> Response:
    """Show the dashboard to a browser, and redirect any other client to the API's docs."""
    response = dashboard.page() if wants_page(request) else RedirectResponse("docs")
    response.headers["Vary"] = "Accept"
    return response


ROOT = Api("", router, render_error, public=frozenset({"", "/docs", "/openapi.json"}))


def describe(app: FastAPI, apis: Sequence[Api]) -> None:
    """Add to the OpenAPI document what FastAPI cannot see: tokens, microversions and errors."""
    generate = app.openapi

    @functools.cache
    def document() -> dict[str, Any]:
        described = generate()
        token = {"type": "apiKey", "in": "header", "name": TOKEN_HEADER}
        described.setdefault("components", {})["securitySchemes"] = {"token": token}
        for path, operations in described["paths"].items():
            api = next(api for api in apis if path.startswith(api.prefix))
            for operation in operations.values():
                _complete(operation, api, path.removeprefix(api.prefix))
        return described

    app.openapi = document  # type: ignore[method-assign]


def _complete(operation: dict[str, Any], api: Api, path: str) -> None:
    operation["responses"].pop("422", None)
    operation["responses"]["4XX"] = {"description": "A refusal, in this API's own format"}
    if path not in api.public:
        operation["security"] = [{"token": []}]
    if versions := api.microversions:
        minors = range(versions.maximum.minor, versions.minimum.minor - 1, -1)
        choices = [f"{versions.service} {versions.maximum.major}.{minor}" for minor in minors]
        header = {"name": HEADER, "in": "header", "schema": {"type": "string", "enum": choices}}
        operation.setdefault("parameters", []).append(header)

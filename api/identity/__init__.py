"""As much of Keystone v3 as stock clients need: a password gets a token and a catalog.

Start with ``routes``. ``passwords`` and ``tokens`` serve the built-in users. When a real Keystone
is configured, ``keystone``, ``cache`` and ``service_tokens`` take their place.
"""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from ..common.errors import ApiError
from ..common.mount import Api
from .routes import router


def render_error(request: Request, error: ApiError) -> Response:
    """Render an error in Keystone's format."""
    title = HTTPStatus(error.status).phrase
    body = {"error": {"code": error.status, "title": title, "message": error.message}}
    return JSONResponse(body, error.status)


API = Api(
    "/identity",
    router,
    render_error,
    public=frozenset({"", "/v3", "/v3/auth/tokens"}),
    ignores_trailing_slash=True,
)

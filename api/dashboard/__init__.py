"""Serves the dashboard's files from ``static/``, where ``main.js`` is the place to start.

The files hold no data: the page logs in, and reads ``/kilonova/v1``.
"""

import functools
from importlib.resources import files

from fastapi import APIRouter, Response

from ..common.errors import ApiError
from ..common.mount import Api
from ..identity import render_error

__all__ = ["API", "page"]

_SCRIPTS = (
    *("main", "address", "cloud", "dom", "panel"),
    *("capacity", "decisions", "explain", "hosts", "map", "plans", "search", "shadow", "tree"),
)
_TYPES = {"style.css": "text/css", "icon.svg": "image/svg+xml"} | {
    f"{name}.js": "text/javascript" for name in _SCRIPTS
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{kind} 'none'" for kind in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # with no policy allowed, no string can become markup
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


def page() -> Response:
    """Return the dashboard's page. Its links are relative to the root of the port."""
    return Response(_read("index.html"), media_type="text/html", headers=_HEADERS)


@router.get("/{name}")
async def static_file(name: str) -> Response:
    if name not in _TYPES:
        raise ApiError(404, "The dashboard has no such file.")
    return Response(_read(name), media_type=_TYPES[name])


@functools.cache
def _read(name: str) -> bytes:
    return (files(__name__) / "static" / name).read_bytes()


API = Api(
    "/dashboard",
    router,
    render_error,
    public=frozenset(f"/{name}" for name in _TYPES),
    headers=_HEADERS,
)

"""The record by which an API is mounted in the application."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from fastapi import APIRouter, Request, Response

from .backend import Backend
from .errors import ApiError
from .microversions import Microversions


@dataclass(frozen=True)
class Api:
    """One API: its prefix, its routes, its error format, and how the middleware treats it."""

    prefix: str  # such as "/placement". The router's paths follow it, and its root is ""
    router: APIRouter
    render_error: Callable[[Request, ApiError], Response]
    microversions: Microversions | None = None
    # Paths after the prefix that need no token. Every other one does.
    public: frozenset[str] = frozenset({""})
    # A context that is open while the API is served. It yields ``request.state.resources``.
    lifespan: Callable[[Backend], AbstractAsyncContextManager[object]] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # on every response
    request_id_header: str | None = None  # a second header that carries the request's id
    json_type: str | None = None  # a media type of its own that is to be read as JSON
    ignores_trailing_slash: bool = False  # the root's is always ignored


def wants_page(request: Request) -> bool:
    """Return whether the request is a browser's."""
    return "text/html" in request.headers.get("Accept", "").lower()

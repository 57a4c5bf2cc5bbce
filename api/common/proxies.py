"""The URL that a client asked for, as a proxy in front of the API reports it."""

import re

from fastapi import Request

from .errors import ApiError

_VALID = {
    "proto": re.compile(r"https?", re.IGNORECASE),
    "host": re.compile(r"([\w.-]{1,255}|\[[0-9a-fA-F:.]{2,45}\])(:[0-9]{1,5})?", re.ASCII),
    "prefix": re.compile(r"(/[\w.~%+:@=-]{1,255}){0,16}/?", re.ASCII),
}


def forwarded_base_url(request: Request) -> str:
    """Return the scheme, host and path prefix by which the client came, with no final slash.

    As in oslo.middleware, ``Forwarded`` replaces the older headers for the scheme and the host.
    """
    told = {part: _first(request, f"X-Forwarded-{part}") for part in _VALID}
    if forwarded := _first(request, "Forwarded"):
        pairs = (pair.partition("=") for pair in forwarded.split(";"))
        named = {key.strip().lower(): value.strip(' "') for key, _, value in pairs}
        told |= {part: named.get(part, "") for part in ("proto", "host")}
    for part, value in told.items():
        if value and not _VALID[part].fullmatch(value):
            raise ApiError(400, f"The forwarded {part}, {value[:64]!r}, cannot be part of a URL.")
    own = request.base_url
    scheme, host = told["proto"].lower() or own.scheme, told["host"] or own.netloc
    return f"{scheme}://{host}{told['prefix'].rstrip('/')}"


def _first(request: Request, header: str) -> str:
    """Return what the proxy nearest to the client wrote. Each later one appends its own."""
    return request.headers.get(header, "").partition(",")[0].strip()

"""Version discovery, and fields that come and go with the microversion."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

from fastapi import Request

from ...objects.primitives import Json
from ..common.backend import base_url
from ..common.errors import ApiError
from ..common.microversions import Microversion, Microversions, Version

Spans = Mapping[str, range]
"""The minor versions at which each field exists. A field that is not listed always does."""

MICROVERSIONS = Microversions(
    "compute", Version(2, 1), Version(2, 96), "X-OpenStack-Nova-API-Version"
)


def since(minor: int) -> range:
    """Return the minor versions from this one to the latest."""
    return range(minor, MICROVERSIONS.maximum.minor + 1)


def before(minor: int) -> range:
    """Return the minor versions before this one."""
    return range(MICROVERSIONS.minimum.minor, minor)


def as_of(version: Version, spans: Spans, fields: Json) -> Json:
    """Return a response's fields without those that its microversion lacks."""
    return {k: v for k, v in fields.items() if k not in spans or version.minor in spans[k]}


def check_fields(version: Version, spans: Spans, given: Iterable[str]) -> None:
    """Refuse with 400 a field or parameter that the request's microversion lacks."""
    for name in sorted(spans.keys() & given):
        if version.minor not in (span := spans[name]):
            raise ApiError(
                400, f"{name} needs a microversion from 2.{span[0]} to 2.{span[-1]}, not {version}."
            )


def check_route(version: Version, span: range, advice: str = "") -> None:
    """Refuse with 404 a route that the request's microversion lacks."""
    if version.minor not in span:
        message = f"This route is served from 2.{span[0]} to 2.{span[-1]}, not at {version}."
        raise ApiError(404, f"{message} {advice}".strip())


def served_at(span: range, advice: str = "") -> Callable[[Version], Awaitable[None]]:
    """Return a dependency that does ``check_route`` for a whole router."""

    async def check(version: Microversion) -> None:
        check_route(version, span, advice)

    return check


async def list_compute_versions(request: Request) -> Json:
    return {"versions": [_version(request)]}


async def show_compute_version(request: Request) -> Json:
    media = {
        "base": "application/json",
        "type": "application/vnd.openstack.compute+json;version=2.1",
    }
    return {"version": _version(request) | {"media-types": [media]}}


def _version(request: Request) -> Json:
    return {
        "id": "v2.1",
        "status": "CURRENT",
        "updated": "2013-07-23T11:33:21Z",  # when v2.1 was defined, which is what Nova shows
        "min_version": str(MICROVERSIONS.minimum),
        "version": str(MICROVERSIONS.maximum),
        "links": [{"rel": "self", "href": f"{base_url(request)}/compute/v2.1/"}],
    }

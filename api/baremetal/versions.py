"""What each microversion added, and version discovery."""

from collections.abc import Iterable
from types import MappingProxyType

from fastapi import Request

from ..common.backend import base_url
from ..common.errors import ApiError
from ..common.microversions import Microversions, Version

SERVED = Microversions(
    "baremetal",
    Version(1, 1),
    Version(1, 46),
    "X-OpenStack-Ironic-API-Version",
    malformed_status=406,
)

# The minor version that brought each field, parameter, target and state.
_SINCE = MappingProxyType(
    {
        "available": 2,
        "manage": 4,
        "provide": 4,
        "name": 5,
        "fields": 8,
        "provision_state filter": 9,
        "enroll": 11,
        "driver filter": 16,
        "resource_class": 21,
        "soft power off": 27,
        "soft rebooting": 27,
        "traits": 37,
        "detail": 43,
        "conductor_group": 46,
    }
)


def has(version: Version, feature: str) -> bool:
    """Return whether a microversion has a feature. One that is not listed has always existed."""
    return version.minor >= _SINCE.get(feature, 1)


def require(version: Version, features: Iterable[str]) -> None:
    """Refuse with 406 any feature that the request's microversion lacks."""
    for feature in features:
        if not has(version, feature):
            needed = f"1.{_SINCE[feature]}"
            raise ApiError(406, f"{feature} needs API version {needed}, and this is {version}.")


async def list_versions(request: Request) -> dict[str, object]:
    current = _describe(request)
    return {"name": "Bare Metal API", "default_version": current, "versions": [current]}


async def show_version(request: Request) -> dict[str, object]:
    current, nodes = _describe(request), f"{base_url(request)}/baremetal/v1/nodes/"
    links = {"links": current["links"], "nodes": [{"rel": "self", "href": nodes}]}
    return {"id": "v1", "version": current, **links}


def _describe(request: Request) -> dict[str, object]:
    return {
        "id": "v1",
        "status": "CURRENT",
        "min_version": str(SERVED.minimum),
        "version": str(SERVED.maximum),
        "links": [{"rel": "self", "href": f"{base_url(request)}/baremetal/v1/"}],
    }

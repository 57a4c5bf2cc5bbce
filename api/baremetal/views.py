"""Turning a stored node into the JSON of a response."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import Request

from ...objects.messages.baremetal import BareMetalNode
from ..common.backend import base_url
from ..common.errors import ApiError
from ..common.microversions import Version
from . import versions
from .fields import DOCUMENTS

# Simulated hardware finishes at once, and never fails.
_ALWAYS_NULL = ("target_power_state", "target_provision_state", "last_error", "reservation")
_SECRET = re.compile(r"password|secret|token|configdrive", re.IGNORECASE)

SUMMARY = ("uuid", "name", "instance_uuid", "power_state", "provision_state", "maintenance")
EVERYTHING = (*BareMetalNode.fields, *_ALWAYS_NULL)


def chosen_fields(asked: str | None, version: Version, default: Sequence[str]) -> Sequence[str]:
    """Return the fields that the ``fields`` parameter names, or the default if it is absent."""
    if asked is None:
        return default
    names = list(dict.fromkeys(asked.split(",")))
    for name in names:
        if name not in EVERYTHING:
            raise ApiError(400, f"A node has no {name[:80]!r}. It has {', '.join(EVERYTHING)}.")
    versions.require(version, ["fields", *names])
    return names


def show(
    request: Request, node: BareMetalNode, fields: Sequence[str] = EVERYTHING
) -> dict[str, Any]:
    """Return a node's fields and links, for the request's microversion."""
    return values(request.state.version, node, fields) | {
        "links": [{"rel": "self", "href": address(request, node)}]
    }


def values(version: Version, node: BareMetalNode, fields: Sequence[str]) -> dict[str, Any]:
    """Return those of a node's fields that a microversion has, with secrets masked."""
    shown = {name: _value(node, name) for name in fields if versions.has(version, name)}
    if shown.get("provision_state") == "available" and not versions.has(version, "available"):
        shown["provision_state"] = None
    return shown


def address(request: Request, node: BareMetalNode) -> str:
    """Return a node's URL."""
    return f"{base_url(request)}/baremetal/v1/nodes/{node.uuid}"


def _value(node: BareMetalNode, name: str) -> object:
    if name in _ALWAYS_NULL or (value := getattr(node, name)) is None:
        return None
    if name in DOCUMENTS:
        masked = name in ("driver_info", "instance_info")
        return json.loads(value, object_hook=_mask if masked else None)
    if name.endswith("_at"):
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="seconds")
    return value


def _mask(document: dict[str, Any]) -> dict[str, Any]:
    return {key: "******" if _SECRET.search(key) else value for key, value in document.items()}

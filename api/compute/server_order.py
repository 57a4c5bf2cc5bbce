"""The query parameters that choose the order in which servers are listed."""

from typing import Annotated

from fastapi import Depends, Query

from ...objects.errors import InvalidRequest
from ...store.queries.attributes import Sort
from ..common.auth import AnyUser
from ..common.microversions import Microversion
from .server_attributes import ServerAttributes

_NOT_SORT_KEYS = frozenset({"tags", "address", "reservation_id"})
_IGNORED_SORT_KEYS = frozenset(  # before 2.75, after which they are refused
    (
        *("architecture", "cell_name", "cleaned", "default_ephemeral_device", "deleted", "id"),
        *("default_swap_device", "deleted_at", "disable_terminate", "ephemeral_gb", "key_data"),
        *("ephemeral_key_uuid", "launched_on", "memory_mb", "os_type", "reservation_id"),
        *("root_gb", "shutdown_terminate", "user_data", "vcpus", "vm_mode"),
    )
)


async def _server_order(
    caller: AnyUser,
    version: Microversion,
    attributes: ServerAttributes,
    sort_key: Annotated[list[str] | None, Query(max_length=32)] = None,
    sort_dir: Annotated[list[str] | None, Query()] = None,
) -> list[Sort]:
    keys, directions = sort_key or ["created_at"], [each.strip() for each in sort_dir or ["desc"]]
    if len(directions) > len(keys) or set(directions) - {"asc", "desc"}:
        raise InvalidRequest("sort_dir must be asc or desc, and given no more often than sort_key.")
    ignored = _IGNORED_SORT_KEYS if version < (2, 75) else frozenset()
    ignored |= {"locked"} if version < (2, 73) else set()
    directions = [each for key, each in zip(keys, directions, strict=False) if key not in ignored]
    keys = [key for key in keys if key not in ignored]
    allowed = attributes.keys() - _NOT_SORT_KEYS
    if not allowed.issuperset(keys):
        raise InvalidRequest(f"sort_key must be one of {', '.join(sorted(allowed))}.")
    if {"host", "node"} & set(keys):
        caller.must_be_admin("sort servers by host")
    # A key without a direction has the first one.
    directions += (directions[:1] or ["desc"]) * (len(keys) - len(directions))
    pairs = zip(keys, directions, strict=True)
    return [Sort(attributes[key], direction == "desc") for key, direction in pairs]


ServerOrder = Annotated[list[Sort], Depends(_server_order)]

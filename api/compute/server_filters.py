"""The query parameters that choose which servers are listed."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from oslo_utils import strutils

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import Status
from ...store.queries.attributes import Check
from ...store.queries.conditions import TimeRange
from ...store.queries.servers import STATUSES, ServerFilter
from ..common.auth import AnyUser, Caller
from ..common.microversions import Microversion, Version
from .history import ChangedWhen
from .parameters import also_takes, query_flag
from .patterns import matcher
from .server_attributes import ServerAttributes, as_text
from .versions import check_fields, since

# The parameters that are regular expressions: each attribute's own name, and Nova's aliases.
_PATTERNS = {"name": "display_name", "description": "display_description"} | {
    name: name
    for name in (
        *("display_name", "display_description", "hostname", "key_name", "reservation_id"),
        *("availability_zone", "node", "locked_by", "power_state", "progress", "launch_index"),
        *("created_at", "launched_at", "terminated_at", "access_ip_v4", "access_ip_v6"),
        *("auto_disk_config", "config_drive", "kernel_id", "ramdisk_id", "root_device_name"),
    )
}
# Whether a server passes, given its tags and those that were asked for.
_TAG_RULES: dict[str, Callable[[set[str], set[str]], bool]] = {
    "tags": lambda own, asked: asked <= own,
    "tags-any": lambda own, asked: not asked.isdisjoint(own),
    "not-tags": lambda own, asked: not asked <= own,
    "not-tags-any": lambda own, asked: asked.isdisjoint(own),
}
_OTHERS = (
    *("uuid", "user_id", "project_id", "tenant_id", "all_tenants", "host", "flavor", "image"),
    *("image_ref", "vm_state", "task_state", "locked", "ip", "ip6", "deleted", "soft_deleted"),
)
_SPANS = {**dict.fromkeys(_TAG_RULES, since(26)), "locked": since(73)}
# The minor version from which a member may use a filter. Nova ignores a member's other filters.
_FOR_MEMBERS = {
    **dict.fromkeys(("name", "reservation_id", "flavor", "image", "ip", "all_tenants"), 1),
    **dict.fromkeys(("uuid", "user_id", "project_id", "tenant_id", "deleted", *_SPANS), 1),
    "ip6": 5,
    **dict.fromkeys(("availability_zone", "config_drive", "key_name", "progress"), 83),
    **dict.fromkeys(("created_at", "launched_at", "terminated_at"), 83),
    **dict.fromkeys(("power_state", "task_state", "vm_state"), 83),
    "hostname": 90,
}
# Nova refuses to filter on its joined tables, even where it ignores what it does not know.
_JOINED = re.compile(
    "_.*|block_device_mapping|services|(system_)?metadata|info_cache|security_groups|pci_devices"
)
# Nova has these statuses too, so to ask for one is no mistake.
_NEVER_REACHED = frozenset({"PASSWORD", "RESCUE", "SHELVED", "SOFT_DELETED"})
MORE_PARAMETERS = also_takes(*_PATTERNS, *_TAG_RULES, *_OTHERS)


async def _server_filter(
    request: Request,
    caller: AnyUser,
    version: Microversion,
    attributes: ServerAttributes,
    changed: ChangedWhen,
    status: Annotated[list[str] | None, Query()] = None,
) -> ServerFilter:
    given = _obeyed(request, caller, version)
    statuses = {word.upper() for word in status or ()}
    known = statuses & (STATUSES | _NEVER_REACHED)
    if statuses and not known and version >= (2, 38):
        raise InvalidRequest(f"status must be one of {', '.join(sorted(STATUSES))}.")
    if statuses:
        given.pop("vm_state", None)  # as in Nova, the status overrules it
    deleted: bool | None = None if changed.is_bounded else False
    if known == {Status.DELETED}:
        caller.must_be_admin("list deleted servers by their status")
        deleted = True
    elif "deleted" in given:
        deleted = strutils.bool_from_string(given["deleted"])
    # As in Nova, a project that is named counts only together with all_tenants.
    project: str | None = caller.project_id
    if query_flag("all_tenants", given.get("all_tenants", "no") or "yes"):
        project = given.get("project_id", given.get("tenant_id"))
    if project != caller.project_id:
        caller.must_be_admin("list other projects' servers")
    plain_name = re.fullmatch(r"\^?([\w -]+)\$?", given.get("name", ""), re.ASCII)
    return ServerFilter(
        uuid=given.get("uuid"),
        project_id=project,
        user_id=given.get("user_id"),
        host=given.get("host"),
        name_contains=plain_name[1] if plain_name else None,
        image_id=given.get("image", given.get("image_ref")),
        flavor_id=given.get("flavor"),
        statuses=known & STATUSES if statuses else None,
        deleted=deleted,
        updated=_to_the_second(changed),
        checks=[Check(attributes[attribute], accepts) for attribute, accepts in _tests(given)],
    )


WantedServers = Annotated[ServerFilter, Depends(_server_filter)]


def _obeyed(request: Request, caller: Caller, version: Version) -> dict[str, str]:
    """Return the last value of each parameter, without those that Nova ignores for the caller."""
    given = dict(request.query_params)
    check_fields(version, _SPANS, given)
    if caller.is_admin:
        if joined := next(filter(_JOINED.fullmatch, given), None):
            raise InvalidRequest(f"Servers cannot be filtered on {joined[:80]}.")
        return given
    if given.keys() & {"host", "node"}:
        caller.must_be_admin("list servers by host")
    minor = version.minor
    return {name: text for name, text in given.items() if minor >= _FOR_MEMBERS.get(name, math.inf)}


def _tests(given: Mapping[str, str]) -> Iterator[tuple[str, Callable[[Any], bool]]]:
    """Yield each attribute that is filtered on, with the test of its value."""
    for name in _PATTERNS.keys() & given:
        yield _PATTERNS[name], _pattern_test(name, given[name])
    for name in _TAG_RULES.keys() & given:
        yield "tags", _tags_test(name, given[name])
    for name in {"vm_state", "task_state"} & given.keys():
        yield name, {given[name].lower()}.__contains__
    if "locked" in given:
        yield "locked", {query_flag("locked", given["locked"])}.__contains__
    if by_family := {name: matcher(name, given[name]) for name in {"ip", "ip6"} & given.keys()}:

        def has_address(address: str | None) -> bool:
            matches = address and by_family.get("ip6" if ":" in address else "ip")
            return bool(address and matches and matches(address))

        yield "address", has_address


def _pattern_test(name: str, pattern: str) -> Callable[[Any], bool]:
    matches = matcher(name, pattern)
    # Clients find a server by sending its name as it is, even one such as "web (old)".
    whole = pattern if name == "name" else None
    return lambda value: value is not None and (value == whole or matches(as_text(value)))


def _tags_test(name: str, text: str) -> Callable[[set[str]], bool]:
    if not text:
        raise InvalidRequest(f"{name} takes one or more tags, with commas between them.")
    asked = set(text.split(","))
    return lambda own: _TAG_RULES[name](own, asked)


def _to_the_second(changed: TimeRange) -> TimeRange:
    """Include all of the last second, as a server's ``updated`` is shown without its fraction."""
    if changed.before is None or changed.before % 1:
        return changed
    return replace(changed, before=math.nextafter(changed.before + 1, 0))

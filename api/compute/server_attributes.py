"""What a list of servers can be filtered and sorted on, under the names of Nova's columns."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated

import orjson
from fastapi import Depends, Request

from ...objects.messages.servers import Status
from ...providers.host import Hypervisor, zone_of
from ...store.queries.attributes import Attribute
from ...store.queries.hosts import aggregates_by_uuid
from ...store.records import Step, vm_state_of
from ...store.servers.addresses import address_of
from ..common.backend import TheBackend
from .server_fields import default_hostname
from .server_views import has_address, power_state, task_state

_AS_STORED = (
    *("uuid", "project_id", "user_id", "reservation_id", "host", "node", "key_name", "locked_by"),
    *("created_at", "updated_at", "launched_at"),
)


async def _attributes(request: Request, backend: TheBackend) -> Mapping[str, Attribute]:
    names_zones = any("availability_zone" in pair for pair in request.query_params.multi_items())
    aggregates = await aggregates_by_uuid(backend.store) if names_zones else {}
    default_zone = backend.settings.default.default_availability_zone

    def zone(member_of: frozenset[str] | None, asked_for: str | None) -> str | None:
        return asked_for if member_of is None else zone_of(member_of, aggregates, default_zone)

    return {
        **{name: Attribute([name]) for name in _AS_STORED},
        "display_name": Attribute(["name"]),
        "display_description": Attribute(["description"]),
        "image_ref": Attribute(["image_id"]),
        "access_ip_v4": Attribute(["access_ipv4"], lambda address: address or None),
        "access_ip_v6": Attribute(["access_ipv6"], lambda address: address or None),
        "auto_disk_config": Attribute(["disk_config"], lambda word: int(word == "AUTO")),
        "launch_index": Attribute(["launch_index"], lambda index: index or 0),
        "locked": Attribute(["locked_by"], lambda by: by is not None),
        "tags": Attribute(["tags"], lambda tags: set(orjson.loads(tags or "[]"))),
        "vm_state": Attribute(["status", "state"], vm_state_of),
        "task_state": Attribute(["status", "step"], task_state),
        "power_state": Attribute(["status", "state"], power_state),
        "address": Attribute(["hypervisor", "step", "uuid", "address"], _address),
        "hostname": Attribute(
            ["hostname", "name", "uuid"], lambda given, *names: given or default_hostname(*names)
        ),
        "availability_zone": Attribute(["aggregates", "zone_without_host"], zone),
        "terminated_at": Attribute(
            ["status", "updated_at"], lambda status, at: at if status is Status.DELETED else None
        ),
        # kilonova has none of these, so each has the value that Nova stores when it is unset.
        **dict.fromkeys(("config_drive", "kernel_id", "ramdisk_id"), Attribute.constant("")),
        "root_device_name": Attribute.constant(None),
        "progress": Attribute.constant(0),
    }


ServerAttributes = Annotated[Mapping[str, Attribute], Depends(_attributes)]


def as_text(value: object) -> str:
    """Return an attribute's value as MySQL offers it to a pattern. Only times are floats."""
    if isinstance(value, float):
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}"
    return str(value)


def _address(
    hypervisor: Hypervisor | None, step: Step | None, uuid: str, ipv4: str | None
) -> str | None:
    is_simulated = hypervisor is not None and hypervisor.is_simulated
    return address_of(uuid, ipv4) if has_address(is_simulated, step) else None

"""A server as the API shows it."""

import orjson
from fastapi import Request

from ...objects.messages.servers import GuestState, Status
from ...objects.primitives import Json, fields_of
from ...store.queries.servers import ListedServer
from ...store.records import Step, vm_state_of
from ...store.servers.addresses import address_of, mac_address_of
from ..common.auth import Caller
from ..common.bodies import timestamp
from ..common.microversions import Version
from .access import host_id, visible_fault
from .fields import links
from .history import precise_timestamp
from .server_fields import default_hostname
from .versions import as_of, since

_ATTRIBUTE = "OS-EXT-SRV-ATTR:"
_SPANS = {
    **{
        _ATTRIBUTE + n: since(3)
        for n in ("reservation_id", "launch_index", "hostname", "user_data")
    },
    "locked": since(9),
    "description": since(19),
    "tags": since(26),
    "trusted_image_certificates": since(63),
    "server_groups": since(71),
    "locked_reason": since(73),
    "pinned_availability_zone": since(96),
}
# Before 2.75, the reply to an update or a rebuild lacks the fields that begin with these.
_EXTENDED = ("OS-EXT-", "OS-SRV-USG:", "os-extended-volumes:", "config_drive", "key_name")
_TASK_STATES = {
    Step.SCHEDULE: "scheduling",
    Step.DROP_COPY: "spawning",
    Step.SPAWN: "spawning",
    Step.DESTROY: "deleting",
    Step.DISCARD: "deleting",
    Step.STOP: "powering-off",
    Step.START: "powering-on",
    Step.REBOOT: "rebooting",
    Step.HARD_REBOOT: "rebooting_hard",
    Step.PAUSE: "pausing",
    Step.UNPAUSE: "unpausing",
    Step.SUSPEND: "suspending",
    Step.RESUME: "resuming",
    Step.REBUILD: "rebuilding",
    Step.SHELVE: "shelving",
}
_MOVING_STATES = {
    Status.RESIZE: "resize_migrating",
    Status.REVERT_RESIZE: "resize_reverting",
    Status.MIGRATING: "migrating",
    Status.REBUILD: "rebuilding",
}
# Nova's numbers, by vm_state. Any other has 0, for unknown.
_POWER_STATES = {
    "active": 1,
    "resized": 1,
    "paused": 3,
    "stopped": 4,
    "shelved_offloaded": 4,
    "suspended": 7,
}


def summary(request: Request, listed: ListedServer) -> Json:
    server = listed.server
    return {"id": server.uuid, "name": server.name, "links": links(request, "servers", server.uuid)}


def detail(
    request: Request, version: Version, caller: Caller, listed: ListedServer, *, alone: bool = False
) -> Json:
    """Return all of a server's fields. Its groups are shown only if it is shown ``alone``."""
    server, details = listed.server, listed.details
    spec = fields_of(orjson.loads(server.request_spec))
    image, launched = fields_of(spec.get("image")).get("id"), server.launched_at
    is_deleted = server.status is Status.DELETED
    fields = {
        **summary(request, listed),
        "status": listed.status,
        "tenant_id": server.project_id,
        "user_id": server.user_id,
        "created": timestamp(server.created_at),
        "updated": timestamp(server.updated_at),
        "flavor": _flavor(request, version, fields_of(spec["flavor"])),
        "image": {"id": image, "links": []} if image else "",
        "hostId": host_id(request, server, listed.host),
        "OS-EXT-AZ:availability_zone": listed.zone or spec.get("availability_zone") or "",
        "pinned_availability_zone": spec.get("availability_zone"),
        "OS-EXT-STS:vm_state": server.vm_state,
        "OS-EXT-STS:task_state": task_state(server.status, listed.step),
        "OS-EXT-STS:power_state": power_state(server.status, server.state),
        "OS-SRV-USG:launched_at": precise_timestamp(launched) if launched else None,
        "OS-SRV-USG:terminated_at": precise_timestamp(server.updated_at) if is_deleted else None,
        "addresses": addresses(listed, extended=True),
        "metadata": details.metadata,
        "tags": details.tags,
        "description": details.description,
        "key_name": details.key_name,
        "locked": details.locked_by is not None,
        "locked_reason": details.locked_reason,
        "accessIPv4": details.access_ipv4,
        "accessIPv6": details.access_ipv6,
        "OS-DCF:diskConfig": details.disk_config,
        **_attributes(version, caller, listed),
        # kilonova has none of these, so each has the value that Nova shows when it is unset.
        "trusted_image_certificates": None,
        "config_drive": "",
        "os-extended-volumes:volumes_attached": [],
    }
    if alone:
        group = fields_of(spec.get("instance_group"))
        fields["server_groups"] = [group["uuid"]] if "uuid" in group else []
    if server.fault:
        message = visible_fault(caller, server.fault)
        fields["fault"] = {"code": 500, "message": message, "created": fields["updated"]}
    return as_of(version, _SPANS, fields)


def after_change(request: Request, version: Version, caller: Caller, listed: ListedServer) -> Json:
    """Return the fields with which an update or a rebuild is answered."""
    fields = detail(request, version, caller, listed, alone=True)
    if version >= (2, 75):
        return fields
    basic = {name: value for name, value in fields.items() if not name.startswith(_EXTENDED)}
    return basic | {"addresses": addresses(listed)}


def addresses(listed: ListedServer, *, extended: bool = False) -> Json:
    """Return a server's addresses by network."""
    if not has_address(listed.is_simulated, listed.step):
        return {}
    address = address_of(listed.server.uuid, listed.server.address)
    shown = {"version": 6 if ":" in address else 4, "addr": address}
    if extended:
        shown |= {
            "OS-EXT-IPS:type": "fixed",
            "OS-EXT-IPS-MAC:mac_addr": mac_address_of(listed.server),
        }
    # On a network of any other name, openstacksdk would go on to ask for a floating address.
    return {"public": [shown]}


def has_address(is_simulated: bool, step: Step | None) -> bool:
    """Only a guest that a simulated host has started has an address."""
    return is_simulated and step not in (Step.DROP_COPY, Step.SPAWN)


def task_state(status: Status, step: Step | None) -> str | None:
    state = _TASK_STATES.get(step) if step else None
    return state if state == "deleting" else _MOVING_STATES.get(status, state)


def power_state(status: Status, state: GuestState | None) -> int:
    return _POWER_STATES.get(state or vm_state_of(status, state), 0)


def _attributes(version: Version, caller: Caller, listed: ListedServer) -> Json:
    """Return the extended attributes. From 2.90, the hostname is not for admins alone."""
    server, shown = listed.server, dict[str, object]()
    if caller.is_admin or version >= (2, 90):
        shown["hostname"] = listed.details.hostname or default_hostname(server.name, server.uuid)
    if caller.is_admin:
        shown |= {
            "host": listed.host,
            "hypervisor_hostname": listed.node,
            "reservation_id": server.reservation_id,
            "launch_index": server.launch_index or 0,
            "user_data": listed.details.user_data,
        }
    return {_ATTRIBUTE + name: value for name, value in shown.items()}


def _flavor(request: Request, version: Version, flavor: Json) -> Json:
    if version < (2, 47):
        key = flavor.get("flavorid") or flavor.get("name") or ""
        return {"id": key, "links": links(request, "flavors", key)}
    return {
        "original_name": flavor.get("name"),
        "vcpus": flavor["vcpus"],
        "ram": flavor["memory_mb"],
        "disk": flavor.get("root_gb", 0),
        "ephemeral": flavor.get("ephemeral_gb", 0),
        "swap": flavor.get("swap", 0),
        "extra_specs": flavor.get("extra_specs", {}),
    }

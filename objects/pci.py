"""Requests for PCI devices."""

from typing import Literal, TypeAlias

from .base import NovaObject, field, register
from .fields import Amount, Uuid

PciNumaPolicy: TypeAlias = Literal["required", "legacy", "preferred", "socket"]


@register
class InstancePCIRequest(NovaObject):
    """``count`` devices, each matching any one of the dicts in ``spec``."""

    VERSION = "1.4"
    NEW_VALUES = (("numa_policy", "socket", "1.4"),)

    count: Amount
    spec: list[dict[str, str | None]] = field(default=[])
    alias_name: str | None
    is_new: bool = field(default=False)
    request_id: Uuid | None = field(since="1.1")
    numa_policy: PciNumaPolicy | None = field(since="1.2")
    requester_id: str | None = field(since="1.3")


@register
class InstancePCIRequests(NovaObject):
    """All the PCI devices that one server needs."""

    VERSION = "1.1"

    instance_uuid: Uuid
    requests: list[InstancePCIRequest] = field(default=[])

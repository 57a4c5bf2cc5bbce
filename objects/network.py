"""A request's networks and security groups. Scheduling reads only the physical networks."""

from .base import NovaObject, SoftDeleted, field, register
from .fields import Uuid


@register
class NetworkMetadata(NovaObject):
    """The physical networks that a server is attached to."""

    VERSION = "1.0"

    physnets: set[str]
    tunneled: bool


@register
class NetworkRequest(NovaObject):
    """One network or port to attach."""

    VERSION = "1.3"

    network_id: str | None
    address: str | None
    port_id: Uuid | None
    pci_request_id: Uuid | None = field(since="1.1")
    tag: str | None = field(since="1.2")
    arq_uuid: Uuid | None = field(since="1.3")
    device_profile: str | None = field(since="1.3")


@register
class NetworkRequestList(NovaObject):
    """The networks and ports to attach."""

    VERSION = "1.1"

    objects: list[NetworkRequest] = field(default=[])


@register
class SecurityGroup(SoftDeleted):
    """A security group, by name or UUID."""

    VERSION = "1.2"

    id: int
    uuid: Uuid = field(since="1.2")
    name: str
    description: str
    user_id: str
    project_id: str


@register
class SecurityGroupList(NovaObject):
    """A server's security groups."""

    VERSION = "1.1"

    objects: list[SecurityGroup] = field(default=[])

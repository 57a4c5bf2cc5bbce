"""The Selection, which ``select_destinations`` returns for each host that it offers."""

from .base import NovaObject, field, register
from .constraints import SchedulerLimits
from .fields import Uuid


@register
class Selection(NovaObject):
    """A host for a server. ``allocation_request`` is the JSON of the claim to make there."""

    VERSION = "1.1"

    compute_node_uuid: Uuid
    service_host: str
    nodename: str
    cell_uuid: Uuid
    limits: SchedulerLimits | None
    allocation_request: str | None
    allocation_request_version: str | None
    availability_zone: str | None = field(since="1.1")

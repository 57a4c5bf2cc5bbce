"""Host aggregates, as the scheduler's fanouts carry them."""

from .base import NovaObject, SoftDeleted, field, register
from .fields import Uuid


@register
class Aggregate(SoftDeleted):
    """A named set of hosts, with metadata such as their availability zone."""

    VERSION = "1.3"

    id: int
    uuid: Uuid = field(since="1.2")
    name: str
    hosts: list[str] | None
    metadata: dict[str, str] | None


@register
class AggregateList(NovaObject):
    """Several aggregates."""

    VERSION = "1.3"

    objects: list[Aggregate] = field(default=[])

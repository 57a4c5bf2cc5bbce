"""The parts of a RequestSpec that narrow where a server may go."""

from collections.abc import Iterable
from typing import Self

from .base import NovaObject, Timestamped, field, register
from .fields import Amount, Uuid
from .numa import NUMATopologyLimits


@register
class CellMapping(Timestamped):
    """A cell, and how Nova reaches it."""

    VERSION = "1.1"

    id: int
    uuid: Uuid
    name: str | None
    transport_url: str
    database_connection: str
    disabled: bool = field(since="1.1", default=False)

    def __repr__(self) -> str:
        # Both URLs hold passwords.
        return f"CellMapping(uuid={self.set_fields().get('uuid')})"


@register
class Destination(NovaObject):
    """Where a server must go. Each of ``aggregates`` is a comma-separated any-of list of UUIDs."""

    VERSION = "1.4"

    host: str
    node: str | None
    cell: CellMapping | None = field(since="1.1")
    aggregates: list[str] | None = field(since="1.2")
    allow_cross_cell_move: bool = field(since="1.3", default=False)
    forbidden_aggregates: set[str] | None = field(since="1.4")


@register
class ComputeNode(NovaObject):
    """A node that was tried. Nova's class has more fields, which a retry leaves unset."""

    VERSION = "1.19"

    host: str | None = field(since="1.7")
    hypervisor_hostname: str | None


@register
class ComputeNodeList(NovaObject):
    """The nodes that were tried."""

    VERSION = "1.17"

    objects: list[ComputeNode] = field(default=[])


@register
class SchedulerRetries(NovaObject):
    """How many times a build was attempted, and where."""

    VERSION = "1.1"

    num_attempts: Amount
    hosts: ComputeNodeList

    @classmethod
    def after(cls, num_attempts: int, tried: Iterable[tuple[str | None, str | None]]) -> Self:
        """Record the (host, node) pairs that have failed."""
        nodes = [ComputeNode(host=host, hypervisor_hostname=node) for host, node in tried]
        return cls(num_attempts=num_attempts, hosts=ComputeNodeList(objects=nodes))


@register
class SchedulerLimits(NovaObject):
    """The most that a host may have in use, overcommit included. Null means no limit."""

    VERSION = "1.0"

    vcpu: Amount | None = field(default=None)
    memory_mb: Amount | None = field(default=None)
    disk_gb: Amount | None = field(default=None)
    numa_topology: NUMATopologyLimits | None = field(default=None)


@register
class RequestGroup(NovaObject):
    """Resources that a port or a device needs, beyond the flavor's."""

    VERSION = "1.3"

    use_same_provider: bool = field(default=True)
    resources: dict[str, Amount] = field(default={})
    required_traits: set[str] = field(default=set())
    forbidden_traits: set[str] = field(default=set())
    aggregates: list[list[str]] = field(default=[])
    requester_id: str | None = field(since="1.1", default=None)
    provider_uuids: list[Uuid] = field(since="1.1", default=[])
    in_tree: Uuid | None = field(since="1.2", default=None)
    forbidden_aggregates: set[str] = field(since="1.3", default=set())


@register
class RequestLevelParams(NovaObject):
    """Constraints on the root provider, and between request groups."""

    VERSION = "1.1"

    root_required: set[str] = field(default=set())
    root_forbidden: set[str] = field(default=set())
    same_subtree: list[list[str]] = field(since="1.1", default=[])

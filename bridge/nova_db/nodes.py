"""Reading a row of ``compute_nodes``, most of which is JSON that a driver wrote."""

import functools
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

import orjson
import pydantic

from ...objects.errors import InvalidProvider
from ...providers.details import Details
from ...providers.host import Hypervisor
from ...providers.numa.topology import NumaTopology, parse_pools, parse_topology
from ...settings import Settings
from ...store.inventory.mirror import NodeLink
from .table_poller import Table
from .tables import host_uuid

T = TypeVar("T")

LOG = logging.getLogger(__name__)
_VOLATILE = re.compile("num_(proj|vm|task|os_type)_|uptime$")


@dataclass(frozen=True, slots=True)
class ComputeNodeRow:
    """What scheduling needs from a row of ``compute_nodes``."""

    uuid: str  # its root provider's too
    link: NodeLink
    hypervisor: Hypervisor
    topology: NumaTopology | None
    details: Details


# Nova's counters can fall below zero.
_Count = Annotated[int, pydantic.Field(lt=2**31), pydantic.AfterValidator(lambda n: max(n, 0))]


class _Stats(pydantic.BaseModel, extra="allow"):
    num_instances: _Count = 0
    io_workload: _Count = 0
    failed_builds: _Count = 0

    @property
    def capabilities(self) -> tuple[tuple[str, str], ...]:
        """The driver's own entries, without those that change with each build or report."""
        entries = sorted((self.model_extra or {}).items())
        return tuple((k, str(v)) for k, v in entries if v is not None and not _VOLATILE.match(k))


class _Metric(pydantic.BaseModel):
    name: str
    value: Annotated[float, pydantic.Field(gt=-1e18, lt=1e18)] | None = None


_Metrics = pydantic.RootModel[list[_Metric]]
_Address = pydantic.RootModel[pydantic.IPvAnyAddress]
_Kinds = pydantic.RootModel[tuple[tuple[str, str, str], ...]]


def compute_nodes(settings: Settings) -> Table[ComputeNodeRow]:
    """Describe the table. The settings give the allocation ratios that a row leaves unset."""
    options = settings.default
    usual_cpu_ratio = options.cpu_allocation_ratio or options.initial_cpu_allocation_ratio
    usual_ram_ratio = options.ram_allocation_ratio or options.initial_ram_allocation_ratio

    def read(
        uuid: str,
        host: str,
        kind: str,
        version: int,
        supported: str | None,
        cpu_info: str,
        stats: str | None,
        numa: str | None,
        pci: str | None,
        cpu_ratio: float | None,
        ram_ratio: float | None,
        host_ip: str | None,
        metrics: str | None,
    ) -> ComputeNodeRow:
        def parsed(column: str, parse: Callable[[], T], blank: T) -> T:
            """Parse a column, or warn: one driver's mistake must not stop the whole bridge."""
            try:
                return parse()
            except (pydantic.ValidationError, InvalidProvider) as error:
                cause = error if isinstance(error, InvalidProvider) else error.errors()[0]["msg"]
                LOG.warning("Ignoring the %s of the node %r on %r: %s", column, uuid, host, cause)
                return blank

        ratios = cpu_ratio or usual_cpu_ratio, ram_ratio or usual_ram_ratio
        load = parsed("stats", lambda: _Stats.model_validate_json(stats or "{}"), _Stats())
        kinds = parsed("supported_instances", lambda: _kinds(supported or "[]"), _kinds("[]"))
        topology = parsed("numa_topology", lambda: parse_topology(numa, *ratios), None)
        if pools := parsed("pci_stats", lambda: parse_pools(pci), parse_pools(None)):
            topology = replace(topology or NumaTopology((), 1.0, 1.0), pools=pools)
        details = Details(
            parsed("host_ip", lambda: _address(host_ip), None),
            load.capabilities,
            parsed("metrics", lambda: _metrics(metrics or "[]"), _metrics("[]")),
            supported_instances=kinds if kind == "ironic" else None,
        )
        return ComputeNodeRow(
            uuid,
            NodeLink(host_uuid(host), load.num_instances, load.io_workload, load.failed_builds),
            Hypervisor(kind, version, kinds, _in_order(cpu_info)),
            topology,
            details,
        )

    return Table(
        "compute_nodes",
        (
            *("uuid", "host", "hypervisor_type", "hypervisor_version", "supported_instances"),
            *("cpu_info", "stats", "numa_topology", "pci_stats"),
            *("cpu_allocation_ratio", "ram_allocation_ratio", "host_ip", "metrics"),
        ),
        read,
        live="deleted = 0 AND uuid IS NOT NULL AND host IS NOT NULL",
        tests=("deleted",),
        stamps=("created_at", "updated_at", "deleted_at"),
    )


def _address(text: str | None) -> str | None:
    return str(_Address.model_validate(text).root) if text else None


@functools.lru_cache(maxsize=16)
def _metrics(text: str) -> tuple[tuple[str, int], ...]:
    """Read metrics as Nova weighs them: whole numbers, with a stored fraction as a percentage."""
    values = {
        metric.name: int(metric.value * (100 if metric.name.endswith(".percent") else 1))
        for metric in _Metrics.model_validate_json(text).root
        if metric.value is not None
    }
    return tuple(sorted(values.items()))


@functools.lru_cache(maxsize=1024)
def _kinds(text: str) -> tuple[tuple[str, str, str], ...]:
    return _Kinds.model_validate_json(text).root


@functools.lru_cache(maxsize=1024)
def _in_order(cpu_info: str) -> str:
    """Sort a CPU's features, which libvirt's driver leaves unordered, so that equal hosts match."""
    try:
        fields = orjson.loads(cpu_info)
        return orjson.dumps(fields | {"features": sorted(fields["features"])}).decode()
    except (ValueError, TypeError, KeyError):
        return cpu_info

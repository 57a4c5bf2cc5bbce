"""The tables of Nova's that are followed, and the records that their rows are read into."""

import functools
import uuid
from dataclasses import dataclass, field
from typing import Any, Self

from .table_poller import Table

CELL0 = "00000000-0000-0000-0000-000000000000"
IS_COMPUTE = "deleted = 0 AND `binary` = 'nova-compute' AND host IS NOT NULL"
_HOSTS = uuid.UUID("6b696c6f-6e6f-4661-8000-686f73747300")


@functools.lru_cache(maxsize=2**17)
def host_uuid(name: str) -> str:
    """Derive a host's UUID from its name, by which Nova's rows refer to it in any letter case."""
    return str(uuid.uuid5(_HOSTS, name.lower()))


@dataclass(frozen=True, slots=True)
class CellMappingRow:
    """A cell, with the URL of its database."""

    uuid: str
    name: str
    disabled: bool
    url: str = field(repr=False)

    @classmethod
    def read(cls, uuid: str, name: str | None, disabled: int | None, url: str | None) -> Self:
        return cls(uuid, name or uuid, bool(disabled), url or "")


@dataclass(frozen=True, slots=True)
class ServiceRow:
    """A nova-compute service, which stands for a host."""

    host_uuid: str
    host: str
    disabled: bool
    disabled_reason: str | None
    forced_down: bool

    @classmethod
    def read(cls, host: str, disabled: int | None, reason: str | None, down: int | None) -> Self:
        return cls(host_uuid(host), host, bool(disabled), reason, bool(down))


@dataclass(frozen=True, slots=True)
class InstanceRow:
    """An instance that is on a host."""

    uuid: str
    host_uuid: str
    may_be_moving: bool  # Nova leaves some migrations unfinished for ever
    image: tuple[tuple[str, str], ...] = ()  # its properties, if a weigher counts them

    @classmethod
    def read(cls, uuid: str, host: str, vm_state: str | None, task_state: str | None) -> Self:
        return cls(uuid, host_uuid(host), task_state is not None or vm_state == "resized")


@dataclass(frozen=True, slots=True)
class MigrationRow:
    """The hosts at the ends of a move that is under way, or the one that an evacuation left."""

    instance_uuid: str
    ends: frozenset[str] = frozenset()
    vacated: frozenset[str] = frozenset()

    @classmethod
    def read(cls, instance: str, status: str, source: str | None, destination: str | None) -> Self:
        if status == "done":  # an evacuation, until its source comes back and cleans up
            return cls(instance, vacated=_host_uuids(source))
        return cls(instance, ends=_host_uuids(source, destination))


def _host_uuids(*names: str | None) -> frozenset[str]:
    return frozenset(host_uuid(name) for name in names if name)


# The API database deletes rows outright, so its tables are compared whole.
CELL_MAPPINGS = Table(
    "cell_mappings",
    ("uuid", "name", "disabled", "database_connection"),
    CellMappingRow.read,
    live=f"uuid != '{CELL0}'",
)
AGGREGATES = Table(
    "aggregates",
    ("id", "uuid", "name"),
    lambda id_, uuid, name: (id_, uuid, name or uuid),
    live="uuid IS NOT NULL",
)
AGGREGATE_METADATA = Table("aggregate_metadata", ("aggregate_id", "key", "value"), lambda *row: row)
AGGREGATE_HOSTS = Table(
    "aggregate_hosts",
    ("aggregate_id", "host"),
    lambda aggregate_id, host: (aggregate_id, host_uuid(host)),
    live="host IS NOT NULL",
)

# Heartbeats keep every service's timestamps fresh, so those would narrow nothing.
SERVICES = Table(
    "services",
    ("host", "disabled", "disabled_reason", "forced_down"),
    ServiceRow.read,
    live=IS_COMPUTE,
    tests=("deleted", "binary", "report_count", "last_seen_up", "created_at"),
)
# These two are large, and only updated_at has an index. Nova sets it whenever it sets a host.
INSTANCES = Table(
    "instances",
    ("uuid", "host", "vm_state", "task_state"),
    InstanceRow.read,
    live="deleted = 0 AND host IS NOT NULL AND hidden IS NOT TRUE AND NOT vm_state <=> 'deleted'",
    tests=("deleted", "hidden"),
    stamps=("updated_at",),
)
MIGRATIONS = Table(
    "migrations",
    ("instance_uuid", "status", "source_compute", "dest_compute"),
    MigrationRow.read,
    live="deleted = 0 AND instance_uuid IS NOT NULL"
    " AND status NOT IN ('confirmed', 'reverted', 'completed', 'cancelled', 'failed', 'error')"
    " AND (status != 'done' OR migration_type = 'evacuation')",
    tests=("deleted", "migration_type"),
    stamps=("updated_at",),
)

OF_API: tuple[Table[Any], ...] = (CELL_MAPPINGS, AGGREGATES, AGGREGATE_METADATA, AGGREGATE_HOSTS)
OF_CELL: tuple[Table[Any], ...] = (SERVICES, INSTANCES, MIGRATIONS)  # and see ``compute_nodes``

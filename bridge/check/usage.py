"""What a Nova deployment has in use, read once, for the check before a switch."""

from dataclasses import dataclass, field

import orjson
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...objects.primitives import field_path
from ...settings import Settings, SettingsError
from ..nova_db import source, tables
from ..nova_db.flavors import read_flavors
from ..nova_db.nodes import compute_nodes
from ..nova_db.once import read_once
from ..nova_db.source import rows_of
from ..nova_db.table_poller import TablePoller

_SIZES = "vcpus, memory_mb, root_gb"
_NAME, _EXTRA_SPECS = (
    f"JSON_EXTRACT(flavor, '$.cur.{field_path(name)}')" for name in ("name", "extra_specs")
)
# Equal flavors are grouped in the database, as each instance has its own copy.
_FLAVORS_OF_INSTANCES = f"""
    SELECT COUNT(*), MIN(uuid), MIN(JSON_UNQUOTE({_NAME})),
        MIN({_EXTRA_SPECS}), {_SIZES}
    FROM instances JOIN instance_extra ON instance_uuid = uuid
    WHERE instances.deleted = 0 AND JSON_VALID(flavor)
    GROUP BY SHA2({_EXTRA_SPECS}, 256), {_SIZES}
"""


@dataclass(frozen=True)
class UsedFlavor:
    """A flavor that is defined or that servers have, with a phrase that says where it was found."""

    where: str
    vcpus: int
    memory_mb: int
    root_gb: int
    extra_specs: dict[str, str]
    has_servers: bool = False

    @property
    def sizes(self) -> dict[str, int]:
        return {"vcpus": self.vcpus, "memory_mb": self.memory_mb, "root_gb": self.root_gb}


@dataclass
class InUse:
    """What Nova's databases hold that kilonova might not support."""

    flavors: list[UsedFlavor] = field(default_factory=list)
    aggregate_keys: list[tuple[str, str]] = field(default_factory=list)  # aggregate's name, key
    unread: dict[str, str] = field(default_factory=dict)  # why, by database


async def read_in_use(settings: Settings) -> InUse:
    """Read the API database and every cell's. One that cannot be read is listed in ``unread``."""
    found, cells = InUse(), TablePoller(tables.CELL_MAPPINGS)

    async def read_api(snapshot: AsyncConnection) -> None:
        cells.apply(await cells.poll(snapshot, None))
        found.flavors = await _flavors(snapshot)
        keys = await rows_of(
            snapshot,
            "SELECT name, `key` FROM aggregates"
            " JOIN aggregate_metadata ON aggregate_id = aggregates.id ORDER BY name, `key`",
        )
        found.aggregate_keys = [(name, key) for name, key in keys]

    async def read_cell(snapshot: AsyncConnection) -> None:
        found.flavors += await _embedded_flavors(snapshot)

    try:
        await read_once(
            settings, source.api_database(settings), source.API, *tables.OF_API, work=read_api
        )
    except (KilonovaError, SettingsError) as error:
        found.unread["the API database"] = str(error)
    for cell in sorted(cells, key=lambda cell: cell.name):
        try:
            database = source.cell_database(settings, cell.name, cell.url)
            shapes = (*tables.OF_CELL, compute_nodes(settings))
            await read_once(settings, database, source.CELL, *shapes, work=read_cell)
        except (KilonovaError, SettingsError) as error:
            found.unread[f"the cell {cell.name!r}"] = str(error)
    return found


async def _flavors(snapshot: AsyncConnection) -> list[UsedFlavor]:
    return [
        UsedFlavor(f"the flavor {f.name!r}", f.vcpus, f.memory_mb, f.root_gb, dict(f.extra_specs))
        for f in await read_flavors(snapshot)
    ]


async def _embedded_flavors(snapshot: AsyncConnection) -> list[UsedFlavor]:
    """Return the flavors of instances. Each is moved with the copy that it was built with."""
    flavors = []
    rows = await rows_of(snapshot, _FLAVORS_OF_INSTANCES)
    for count, uuid, name, text, vcpus, memory_mb, root_gb in rows:
        others = f", and {count - 1:,} more" if count > 1 else ""
        specs = {key: str(value) for key, value in (orjson.loads(text or "{}") or {}).items()}
        where = f"the server {uuid} (flavor {name!r}){others}"
        flavors.append(UsedFlavor(where, vcpus or 0, memory_mb or 0, root_gb or 0, specs, True))
    return flavors

"""What a shadow reads of Nova besides the mirror: its answers to requests."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Unavailable
from ...settings import Settings
from ...store.engine.database import Database
from ..nova_db import source, tables
from ..nova_db.source import rows_of
from .checks import check_rights

LOG = logging.getLogger(__name__)

_OF_API = ("flavors", "flavor_extra_specs", "request_specs")
_OF_EVERY_CELL = ("instance_actions", "instance_actions_events", "instance_faults")
_CELL_SECONDS = 5

# A conductor notes a refusal in an event of the request's action. After a failed build it writes
# only a fault. A rebuild claims nothing, so the compute's event is the only sign of success.
_ANSWERS = sa.text(
    """
    SELECT request_id, instance_uuid,
        EXISTS (
            SELECT 1 FROM instance_actions_events WHERE action_id = actions.id AND result = 'Error'
            AND CONCAT_WS(' ', details, traceback) REGEXP 'No ?[Vv]alid ?[Hh]ost'
        ) OR action = 'create' AND EXISTS (
            SELECT 1 FROM instance_faults
            WHERE instance_uuid = actions.instance_uuid AND message LIKE 'No valid host%'
        ),
        EXISTS (
            SELECT 1 FROM instance_actions_events
            WHERE action_id = actions.id AND event = 'compute_rebuild_instance'
        )
    FROM instance_actions AS actions WHERE request_id IN :values
    """
)


class NovaRecords:
    """Reads Nova's API database and every cell's, with cell0, where refused servers go."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._api = source.api_database(settings)
        self._cells: dict[str, tuple[str, Database]] = {}  # by URL: the cell's UUID and database

    async def check(self) -> None:
        """Raise unless every table that a shadow needs can be read."""
        await check_rights(self._api, [*_OF_API, *(table.name for table in tables.OF_API)])
        await self._api.read(self._check_api_schema)
        await self.find_cells()
        mirrored = ["compute_nodes", *(table.name for table in tables.OF_CELL)]
        for uuid, database in self._cells.values():
            await check_rights(database, [*_OF_EVERY_CELL, *mirrored * (uuid != tables.CELL0)])

    async def find_cells(self) -> None:
        """Read the cells' mappings."""
        query = "SELECT database_connection, uuid, name FROM cell_mappings"
        mapped = {url: rest for url, *rest in await self._api.read(lambda c: rows_of(c, query))}
        for url in self._cells.keys() - mapped.keys():
            await self._cells.pop(url)[1].close()
        for url, (uuid, name) in mapped.items():
            if url not in self._cells:
                self._cells[url] = (
                    uuid,
                    source.cell_database(self._settings, name or uuid, url or ""),
                )

    async def answers(self, request_ids: Collection[str]) -> list[tuple[str, str, bool]]:
        """Return a request's id, an instance, and whether it was placed, wherever Nova tells."""
        return [
            (request_id, uuid, not refused)
            for request_id, uuid, refused, rebuilt in await self._in_cells(_ANSWERS, request_ids)
            if refused or rebuilt
        ]

    async def close(self) -> None:
        for database in (self._api, *(database for _, database in self._cells.values())):
            await database.close()

    async def _check_api_schema(self, connection: AsyncConnection) -> None:
        accepted = self._settings.bridge.accepted_revisions
        try:
            await source.API.check(connection, tables.OF_API, accepted)
        except (source.UnknownSchema, source.NoSchema) as error:
            raise source.UnknownSchema(f"The database {self._api.address.shown} {error}") from None

    async def _in_cells(self, query: sa.TextClause, values: Collection[str]) -> list[Any]:
        """Return a query's rows from every cell that answers. The bridge reports the others."""

        async def read(database: Database) -> Sequence[Any]:
            try:
                async with asyncio.timeout(_CELL_SECONDS):
                    return await _rows_for(database, query, values)
            except (Unavailable, TimeoutError, sa.exc.DBAPIError) as error:
                LOG.debug("No answer from %s: %s", database.address.shown, error)
                return []

        found = await asyncio.gather(*(read(database) for _, database in self._cells.values()))
        return [row for rows in found for row in rows]


async def _rows_for(
    database: Database, query: sa.TextClause, values: Collection[str]
) -> Sequence[Any]:
    bound = query.bindparams(sa.bindparam("values", list(values), expanding=True))
    return (await database.read(lambda connection: connection.execute(bound))).all()

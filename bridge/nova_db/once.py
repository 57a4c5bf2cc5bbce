"""Reading one of Nova's databases once, as the commands that do not follow it need to."""

from typing import Any

import sqlalchemy as sa

from ...objects.errors import KilonovaError
from ...settings import Settings
from ...store.engine.database import Database, Work, cause_of
from .source import NoSchema, Schema, UnknownSchema
from .table_poller import Table


async def read_once(
    settings: Settings, database: Database, schema: Schema, *shapes: Table[Any], work: Work[None]
) -> None:
    """Check the schema, do the work in one snapshot, and close. Raises KilonovaError."""
    accepted = settings.bridge.accepted_revisions
    try:
        await database.reach(keep_trying=False)
        await database.read(lambda connection: schema.check(connection, shapes, accepted))
        await database.snapshot(work)
    except (UnknownSchema, NoSchema) as error:
        raise KilonovaError(f"The database {database.address.shown} {error}") from None
    except sa.exc.DBAPIError as error:
        raise KilonovaError(f"Cannot read {database.address.shown}: {cause_of(error)}.") from None
    finally:
        await database.close()

"""Stock Placement's tables, as far as a copy uses them."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...text import quoted

# Alembic's names for the schema that brought consumer types, and for one with fewer indexes.
REVISIONS = ("422ece571366", "a082b8bb98d0")
INVENTORY_COLUMNS = ("total", "reserved", "allocation_ratio", "min_unit", "max_unit", "step_size")


def _table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


providers = _table(
    "resource_providers",
    "id",
    "uuid",
    "name",
    "generation",
    "parent_provider_id",
    "root_provider_id",
)
inventories = _table("inventories", "resource_provider_id", "resource_class_id", *INVENTORY_COLUMNS)
provider_traits = _table("resource_provider_traits", "resource_provider_id", "trait_id")
memberships = _table("resource_provider_aggregates", "resource_provider_id", "aggregate_id")
consumers = _table("consumers", "uuid", "project_id", "user_id", "consumer_type_id", "generation")
allocations = _table(
    "allocations", "consumer_id", "resource_provider_id", "resource_class_id", "used"
)
# Each of these gives a number to a name.
classes = _table("resource_classes", "id", "name")
traits = _table("traits", "id", "name")
aggregates = _table("placement_aggregates", "id", "uuid")
projects = _table("projects", "id", "external_id")
users = _table("users", "id", "external_id")
consumer_types = _table("consumer_types", "id", "name")

NAMES = (classes, traits, aggregates, projects, users, consumer_types)
ALL = (*NAMES, providers, inventories, provider_traits, memberships, consumers, allocations)


def consumer_rows() -> list[sa.Select[*tuple[Any, ...]]]:
    """Return Placement's queries for ``digests``. A name that is missing reads as NULL."""
    one, held = consumers.c, allocations.c
    return [
        sa.select(
            one.uuid,
            projects.c.external_id,
            users.c.external_id,
            consumer_types.c.name,
            one.generation,
        ).select_from(
            consumers.outerjoin(projects, projects.c.id == one.project_id)
            .outerjoin(users, users.c.id == one.user_id)
            .outerjoin(consumer_types, consumer_types.c.id == one.consumer_type_id)
        ),
        sa.select(held.consumer_id, providers.c.uuid, classes.c.name, held.used).select_from(
            allocations.outerjoin(providers, providers.c.id == held.resource_provider_id).outerjoin(
                classes, classes.c.id == held.resource_class_id
            )
        ),
    ]


def dated(table: sa.TableClause) -> sa.TableClause:
    """Return a table with the times that Placement's ``Last-Modified`` comes from."""
    times = (sa.column(name, sa.DateTime) for name in ("created_at", "updated_at"))
    return sa.table(table.name, *map(sa.column, table.columns.keys()), *times)


async def check_schema(connection: AsyncConnection, shown: str) -> None:
    """Raise unless this is a Placement database at a known revision, with every column used."""

    def columns(synchronous: Any) -> dict[str, set[str]]:
        inspector = sa.inspect(synchronous)
        wanted = {"alembic_version", *(table.name for table in ALL)}
        present = wanted.intersection(inspector.get_table_names())
        return {name: {c["name"] for c in inspector.get_columns(name)} for name in present}

    found = await connection.run_sync(columns)
    if not {"alembic_version", providers.name} <= found.keys():
        raise KilonovaError(
            f"{shown} is not a Placement database. For a new one, run placement-manage db sync."
        )
    revisions = list(await connection.scalars(sa.text("SELECT version_num FROM alembic_version")))
    if len(revisions) != 1 or revisions[0] not in REVISIONS:
        raise KilonovaError(
            f"{shown} is at the revision {quoted(', '.join(revisions))}, and kilonova knows only "
            f"Placement's {' and '.join(REVISIONS)}. Bring an older one up to date with "
            "placement-manage db sync; a newer one needs a newer kilonova."
        )
    for table in ALL:
        if missing := set(table.columns.keys()) - found.get(table.name, set()):
            raise KilonovaError(
                f"{shown} lacks {table.name}.{min(missing)}, which its revision ought to have."
            )

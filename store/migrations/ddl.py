"""The types and operations that migrations use. What one of them makes must never change."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

UUID = sa.String(36)
NAME = sa.String(255)
WORD = sa.String(32)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def create_table(name: str, key: dict[str, Any], optional: set[str], /, **columns: Any) -> sa.Table:
    """Create a table. Only the columns named in ``optional`` may be NULL."""
    return op.create_table(
        name,
        *(sa.Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items()),
        *(sa.Column(n, kind, nullable=n in optional) for n, kind in columns.items()),
        # MariaDB cannot roll back a table, so an interrupted run has to be repeatable.
        if_not_exists=True,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def create_index(table: str, *columns: str, unique: bool = False) -> None:
    """Index some columns. For one, the index has the name that SQLAlchemy would give it."""
    name = "_".join(("ix", table, *columns))
    # MySQL has no CREATE INDEX IF NOT EXISTS.
    if not sa.inspect(op.get_bind()).has_index(table, name):
        op.create_index(name, table, columns, unique=unique)


def add_column(table: str, name: str, kind: Any) -> None:
    """Add a column that may be NULL, as it is in the rows that the previous release writes."""
    if name not in {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, sa.Column(name, kind))

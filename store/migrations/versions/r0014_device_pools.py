"""The device pools that agents report."""

from kilonova.store.migrations.ddl import TEXT, add_column

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    add_column("pinnings", "pools", TEXT)

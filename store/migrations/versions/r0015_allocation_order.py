"""The order of a consumer's providers, which clients of Placement's API expect to be kept."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import add_column

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    add_column("allocations", "place", sa.Integer)

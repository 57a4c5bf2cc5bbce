"""What the bridge mirrors from Nova: cells, where instances are, and how many a node has."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, add_column, create_table

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    create_table(
        "cells", {"uuid": UUID}, set(), name=NAME, disabled=sa.Boolean, unreachable=sa.Boolean
    )
    create_table("residents", {"uuid": UUID}, set(), cell_uuid=UUID, hosts=TEXT, vacated=TEXT)
    add_column("usages", "instances", sa.Integer)

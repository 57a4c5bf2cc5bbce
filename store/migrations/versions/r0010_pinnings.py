"""The NUMA cells that agents report, and where their guests are pinned."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import TEXT, UUID, create_table

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    create_table(
        "pinnings",
        {"uuid": UUID},
        set(),
        cells=TEXT,
        cpu_ratio=sa.Double,
        ram_ratio=sa.Double,
        held=TEXT,
        generation=sa.BigInteger,
    )

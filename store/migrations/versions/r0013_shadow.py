"""What a shadow found for each call."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import TEXT, UUID, WORD, create_index, create_table

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    create_table(
        "shadow_calls",
        {"uuid": UUID},
        {"seconds", "finding"},
        at=sa.Double,
        outcome=WORD,
        calls=sa.Integer,
        seconds=sa.Double,
        finding=TEXT,
    )
    create_index("shadow_calls", "at")

"""The schedulers' journal of decisions."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, create_index, create_table

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    create_table(
        "decision_pages",
        {"uuid": UUID},
        set(),
        latest_at=sa.Double,
        size=sa.Integer,
        scheduler=NAME,
        servers=TEXT,
        entries=TEXT,
    )
    create_index("decision_pages", "latest_at")

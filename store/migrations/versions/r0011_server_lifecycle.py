"""Servers' states and details, key pairs, quotas, and the times of aggregates."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import (
    NAME,
    TEXT,
    UUID,
    WORD,
    add_column,
    create_index,
    create_table,
)

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    add_column("servers", "state", WORD)
    add_column("servers", "reservation_id", WORD)
    add_column("servers", "launch_index", sa.Integer)
    add_column("servers", "launched_at", sa.Double)
    add_column("servers", "address", WORD)
    create_index("servers", "address")
    add_column("migrations", "state_after", WORD)
    add_column("flavors", "rxtx_factor", sa.Double)
    create_table("server_details", {"uuid": UUID}, set(), details=TEXT)
    create_table(
        "aggregate_times",
        {"uuid": UUID},
        {"created_at", "updated_at"},
        created_at=sa.Double,
        updated_at=sa.Double,
    )
    create_table(
        "key_pairs",
        {"id": NAME},
        set(),
        user_id=NAME,
        name=NAME,
        type=WORD,
        public_key=TEXT,
        fingerprint=NAME,
        created_at=sa.Double,
    )
    create_index("key_pairs", "user_id")
    create_table("quotas", {"id": NAME}, set(), limits=TEXT)

"""Nodes' NUMA topologies, and the guests on their way to them."""

from kilonova.store.migrations.ddl import TEXT, UUID, add_column, create_table

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    create_table("topologies", {"uuid": UUID}, set(), topology=TEXT)
    add_column("usages", "arrivals", TEXT)

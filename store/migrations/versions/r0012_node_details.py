"""The addresses, capabilities and metrics of Nova's nodes."""

from kilonova.store.migrations.ddl import TEXT, UUID, create_table

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    create_table("details", {"uuid": UUID}, set(), details=TEXT)

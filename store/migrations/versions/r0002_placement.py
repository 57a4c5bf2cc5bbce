"""Custom traits and resource classes, and a way to find a project's consumers."""

from kilonova.store.migrations.ddl import NAME, WORD, create_index, create_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_table("custom_names", {"kind": WORD, "name": NAME}, set())
    create_index("consumers", "project_id")

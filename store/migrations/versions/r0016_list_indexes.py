"""Indexes by which lists skip deleted servers, and a purge finds them."""

from kilonova.store.migrations.ddl import create_index

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    create_index("servers", "status", "created_at", "uuid")
    create_index("servers", "project_id", "status", "created_at", "uuid")
    create_index("servers", "status", "updated_at", "uuid")
    create_index("images", "created_at", "id")

"""Indexes by which a list reads only its page, and a purge finds the deleted servers."""

from kilonova.store.migrations.ddl import create_index

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    create_index("servers", "status", "created_at", "uuid")
    create_index("servers", "status", "project_id", "created_at", "uuid")
    create_index("servers", "status", "updated_at", "uuid")
    create_index("migrations", "updated_at")
    create_index("images", "created_at", "id")
    create_index("images", "owner", "created_at", "id")
    create_index("images", "visibility", "created_at", "id")
    create_index("server_groups", "project_id", "id")
    create_index("baremetal_nodes", "created_at", "uuid")

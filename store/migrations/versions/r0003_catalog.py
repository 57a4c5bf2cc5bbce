"""Flavors, images, server groups and identities."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, create_index, create_table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_table("passwords", {"id": NAME}, set(), user_name=NAME, source=NAME, hashed=NAME)
    create_index("passwords", "user_name")
    create_table("signing_keys", {"purpose": NAME}, set(), secret=NAME)

    create_table(
        "flavors",
        {"id": NAME},
        {"description"},
        name=NAME,
        vcpus=sa.Integer,
        memory_mb=sa.Integer,
        root_gb=sa.Integer,
        ephemeral_gb=sa.Integer,
        swap=sa.Integer,
        is_public=sa.Boolean,
        description=TEXT,
        extra_specs=TEXT,
        projects=TEXT,
    )
    create_index("flavors", "name", unique=True)
    create_table(
        "images",
        {"id": UUID},
        {"name", "owner", "disk_format", "container_format"},
        name=NAME,
        owner=NAME,
        visibility=NAME,
        created_at=sa.Double,
        updated_at=sa.Double,
        protected=sa.Boolean,
        min_ram=sa.Integer,
        min_disk=sa.Integer,
        disk_format=NAME,
        container_format=NAME,
        tags=TEXT,
        properties=TEXT,
    )
    create_table(
        "server_groups",
        {"id": UUID},
        {"max_server_per_host"},
        name=NAME,
        project_id=NAME,
        user_id=NAME,
        policy=NAME,
        max_server_per_host=sa.Integer,
    )
    create_index("server_groups", "project_id")
    create_table("catalog_offers", {"id": NAME}, set())

"""Flavors, images, server groups and identities."""

from kilonova.store.migrations.ddl import NAME, create_index, create_table

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_table("passwords", {"id": NAME}, set(), user_name=NAME, source=NAME, hashed=NAME)
    create_index("passwords", "user_name")
    create_table("signing_keys", {"purpose": NAME}, set(), secret=NAME)

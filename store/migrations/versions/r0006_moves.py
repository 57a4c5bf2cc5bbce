"""Migrations, instance actions, and the record of providers that shrank under their claims."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, WORD, create_index, create_table

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    create_table(
        "migrations",
        {"uuid": UUID},
        {"requested_host", "destination", "fault"},
        server_uuid=UUID,
        kind=WORD,
        status=WORD,
        project_id=NAME,
        user_id=NAME,
        created_at=sa.Double,
        updated_at=sa.Double,
        source=TEXT,
        old_flavor=TEXT,
        new_flavor=TEXT,
        status_before=WORD,
        requested_host=NAME,
        may_stay=sa.Boolean,
        destination=TEXT,
        pooled=TEXT,
        disturbed=sa.Boolean,
        fault=TEXT,
    )
    create_index("migrations", "server_uuid")
    create_index("migrations", "created_at")
    create_table(
        "actions",
        {"uuid": UUID},
        {"open_for"},
        server_uuid=UUID,
        name=WORD,
        request_id=NAME,
        project_id=NAME,
        user_id=NAME,
        started_at=sa.Double,
        updated_at=sa.Double,
        open_for=UUID,
        busy_roots=TEXT,
        events=TEXT,
    )
    create_index("actions", "server_uuid")
    create_index("actions", "open_for")
    create_table("shortfalls", {"provider_uuid": UUID}, set(), amounts=TEXT)

"""Which agent holds a host, and which ends of a move have stopped or started the guest."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import UUID, add_column

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    add_column("agents", "holder", UUID)
    add_column("migrations", "source_stopped", sa.Boolean)
    add_column("migrations", "may_run_there", sa.Boolean)

"""A node's resource class."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import add_column

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    add_column("baremetal_nodes", "resource_class", sa.String(80))

"""Bare metal nodes."""

import sqlalchemy as sa
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, WORD, create_index, create_table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    create_table(
        "baremetal_nodes",
        {"uuid": UUID},
        {
            "name",
            "power_state",
            "maintenance_reason",
            "instance_uuid",
            "updated_at",
            "provision_updated_at",
        },
        name=NAME,
        driver=NAME,
        conductor_group=NAME,
        provision_state=WORD,
        power_state=WORD,
        maintenance=sa.Boolean,
        maintenance_reason=TEXT,
        instance_uuid=UUID,
        traits=TEXT,
        properties=TEXT,
        instance_info=TEXT,
        driver_info=TEXT,
        extra=TEXT,
        created_at=sa.Double,
        updated_at=sa.Double,
        provision_updated_at=sa.Double,
    )
    create_index("baremetal_nodes", "name", unique=True)
    create_index("baremetal_nodes", "instance_uuid", unique=True)

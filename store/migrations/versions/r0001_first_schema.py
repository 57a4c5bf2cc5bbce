"""Hosts, providers, claims, servers and their operations, and the change feed."""

import sqlalchemy as sa
from alembic import op
from kilonova.store.migrations.ddl import NAME, TEXT, UUID, WORD, create_index, create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    latest = create_table("revision", {"id": sa.Integer}, set(), value=sa.BigInteger)
    create_table("feed", {"revision": sa.BigInteger}, set(), entry=TEXT)

    create_table(
        "hosts",
        {"uuid": UUID},
        {"disabled_reason"},
        name=NAME,
        cell_uuid=UUID,
        disabled=sa.Boolean,
        disabled_reason=TEXT,
        forced_down=sa.Boolean,
        aggregates=TEXT,
        hypervisor=TEXT,
    )
    create_table(
        "agents",
        {"host_uuid": UUID},
        {"uuid", "simulation", "version", "host_ip", "booted_at"},
        uuid=UUID,
        simulation=TEXT,
        version=sa.Integer,
        host_ip=NAME,
        booted_at=sa.Double,
    )
    create_table(
        "services",
        {"uuid": UUID},
        set(),
        kind=NAME,
        host=NAME,
        version=sa.Integer,
        seen_at=sa.Double,
    )
    create_table("aggregates", {"uuid": UUID}, set(), name=NAME, metadata=TEXT)
    create_table(
        "heartbeats", {"host_uuid": UUID}, {"heard_at"}, seen_at=sa.Double, heard_at=sa.Double
    )
    clock = create_table(
        "listening", {"id": sa.Integer}, set(), seconds=sa.Double, advanced_at=sa.Double
    )

    create_table(
        "providers",
        {"uuid": UUID},
        {"parent_uuid", "host_uuid"},
        name=NAME,
        root_uuid=UUID,
        parent_uuid=UUID,
        host_uuid=UUID,
        generation=sa.BigInteger,
        inventories=TEXT,
        traits=TEXT,
        aggregates=TEXT,
    )
    create_table(
        "usages",
        {"provider_uuid": UUID},
        set(),
        used=TEXT,
        consumers=sa.Integer,
        generation=sa.BigInteger,
        io_ops=sa.Integer,
        failed_builds=sa.Integer,
    )
    create_table(
        "consumers",
        {"uuid": UUID},
        {"group_uuid", "claim_key", "type"},
        project_id=NAME,
        user_id=NAME,
        group_uuid=UUID,
        generation=sa.BigInteger,
        claim_key=NAME,
        choices=TEXT,
        type=NAME,
    )
    create_table(
        "allocations",
        {"consumer_uuid": UUID, "provider_uuid": UUID, "resource_class": NAME},
        set(),
        amount=sa.Integer,
    )

    create_table(
        "servers",
        {"uuid": UUID},
        {"host_uuid", "node_uuid", "fault"},
        name=NAME,
        project_id=NAME,
        user_id=NAME,
        status=WORD,
        request_spec=TEXT,
        created_at=sa.Double,
        updated_at=sa.Double,
        host_uuid=UUID,
        node_uuid=UUID,
        fault=TEXT,
    )
    create_table(
        "operations",
        {"server_uuid": UUID},
        set(),
        uuid=UUID,
        step=WORD,
        epoch=sa.Integer,
        step_epoch=sa.Integer,
        lease_until=sa.Double,
        deadline=sa.Double,
        forced_hosts=TEXT,
        alternates=TEXT,
        failures=TEXT,
    )

    for table in ("hosts", "aggregates", "providers"):
        create_index(table, "name", unique=True)
    create_index("agents", "uuid", unique=True)
    create_index("agents", "version")
    create_index("providers", "root_uuid")
    create_index("providers", "host_uuid")
    create_index("consumers", "group_uuid")
    create_index("allocations", "provider_uuid")
    create_index("servers", "host_uuid")
    create_index("operations", "uuid")

    for table_of_one, row in ((latest, {"value": 0}), (clock, {"seconds": 0, "advanced_at": 0})):
        op.execute(table_of_one.delete())
        op.bulk_insert(table_of_one, [{"id": 1, **row}])

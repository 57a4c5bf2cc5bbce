"""Hosts, providers, claims, servers and their operations, and the change feed."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

UUID = sa.String(36)
NAME = sa.String(255)
WORD = sa.String(32)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def _table(name: str, key: dict[str, Any], optional: set[str], /, **columns: Any) -> sa.Table:
    return op.create_table(
        name,
        *(sa.Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items()),
        *(sa.Column(n, kind, nullable=n in optional) for n, kind in columns.items()),
        # MariaDB cannot roll back a table, so an interrupted run has to be repeatable.
        if_not_exists=True,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )


def _index(table: str, column: str, unique: bool = False) -> None:
    op.create_index(f"ix_{table}_{column}", table, [column], unique=unique, if_not_exists=True)


def upgrade() -> None:
    latest = _table("revision", {"id": sa.Integer}, set(), value=sa.BigInteger)
    _table("feed", {"revision": sa.BigInteger}, set(), entry=TEXT)

    _table(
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
    _table("agents", {"host_uuid": UUID}, {"uuid", "simulation"}, uuid=UUID, simulation=TEXT)
    _table("aggregates", {"uuid": UUID}, set(), name=NAME, metadata=TEXT)
    _table("heartbeats", {"host_uuid": UUID}, {"heard_at"}, seen_at=sa.Double, heard_at=sa.Double)
    clock = _table("listening", {"id": sa.Integer}, set(), seconds=sa.Double, advanced_at=sa.Double)

    _table(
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
    _table(
        "usages",
        {"provider_uuid": UUID},
        set(),
        used=TEXT,
        consumers=sa.Integer,
        generation=sa.BigInteger,
    )
    _table(
        "consumers",
        {"uuid": UUID},
        {"group_uuid", "claim_key"},
        project_id=NAME,
        user_id=NAME,
        group_uuid=UUID,
        generation=sa.BigInteger,
        claim_key=NAME,
        choices=TEXT,
    )
    _table(
        "allocations",
        {"consumer_uuid": UUID, "provider_uuid": UUID, "resource_class": NAME},
        set(),
        amount=sa.Integer,
    )

    _table(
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
    _table(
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
        _index(table, "name", unique=True)
    _index("agents", "uuid", unique=True)
    _index("providers", "root_uuid")
    _index("providers", "host_uuid")
    _index("consumers", "group_uuid")
    _index("allocations", "provider_uuid")
    _index("servers", "host_uuid")
    _index("operations", "uuid")

    for table_of_one, row in ((latest, {"value": 0}), (clock, {"seconds": 0, "advanced_at": 0})):
        op.execute(table_of_one.delete())
        op.bulk_insert(table_of_one, [{"id": 1, **row}])

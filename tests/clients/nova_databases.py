"""Nova's own schemas on MariaDB, and rows in them as Nova's services write them."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from kilonova.testing.server import run

from tests.support.clouds import new_uuid

CELL0 = "00000000-0000-0000-0000-000000000000"
# Nova takes seconds to import, so one process runs both of nova-manage's commands.
MANAGE = """
import sys
from nova.cmd import manage
from nova import config
config.parse_args(["nova-manage", "--config-file", sys.argv[1]])
manage.ApiDbCommands().sync()
manage.DbCommands().sync(local_cell=True)
"""
API_TABLES = (
    "cell_mappings aggregates aggregate_hosts aggregate_metadata flavors flavor_extra_specs "
    "host_mappings request_specs"
)
CELL_TABLES = (
    "services compute_nodes instances instance_extra instance_system_metadata migrations "
    "instance_info_caches"
)
_made = {}


def now(seconds=0):
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0) + timedelta(seconds=seconds)


class Database:
    def __init__(self, url):
        self.url, self.name = url, url.rpartition("/")[2]
        self._engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def sql(self, statement, **values):
        with self._engine.connect() as connection:
            return connection.execute(sa.text(statement), values).lastrowid

    def insert(self, table, **values):
        values = {"created_at": now(), **values}
        columns, marks = ", ".join(f"`{n}`" for n in values), ", ".join(f":{n}" for n in values)
        return self.sql(f"INSERT INTO {table} ({columns}) VALUES ({marks})", **values)

    def update(self, table, where, **values):
        values = {"updated_at": now(), **values}
        self.sql(
            f"UPDATE {table} SET {', '.join(f'`{n}` = :{n}' for n in values)} WHERE {where}",
            **values,
        )


class Cell(Database):
    def add_host(self, name, seen=0, **node):
        """Return the UUID of its compute node."""
        service = {"binary": "nova-compute", "topic": "compute", "report_count": 1, "deleted": 0}
        self.insert("services", host=name, uuid=new_uuid(), last_seen_up=now(seen), **service)
        used = dict.fromkeys(("vcpus_used", "memory_mb_used", "local_gb_used", "deleted"), 0)
        node = {
            "uuid": new_uuid(),
            "host": name,
            "hypervisor_hostname": name,
            "vcpus": 8,
            "memory_mb": 8192,
            "local_gb": 100,
            **used,
            "hypervisor_type": "QEMU",
            "hypervisor_version": 8002002,
            "cpu_info": "{}",
            "supported_instances": json.dumps([["x86_64", "kvm", "hvm"]]),
            **node,
        }
        self.insert("compute_nodes", **node)
        return node["uuid"]

    def add_instance(self, host, **values):
        uuid = new_uuid()
        sizes = {"vcpus": 1, "memory_mb": 512, "root_gb": 1}
        values = {"vm_state": "active", "updated_at": now(), "deleted": 0, **sizes, **values}
        self.insert("instances", uuid=uuid, host=host, **values)
        return uuid

    def add_migration(self, instance, kind, status, source, destination):
        ends = {"source_compute": source, "dest_compute": destination}
        about = {"instance_uuid": instance, "migration_type": kind, "status": status}
        self.insert("migrations", updated_at=now(), deleted=0, **about, **ends)


class Nova:
    """Each deployment has copies of the tables that nova-manage made once."""

    def __init__(self, mariadb, models):
        self._mariadb, self._models = mariadb, models
        self.api = Database(self._copy("api", API_TABLES))
        self.cell0_url = mariadb.create_database()
        self.api.insert("cell_mappings", uuid=CELL0, database_connection=self.cell0_url)

    def add_cell(self, name):
        cell = Cell(self._copy("cell", CELL_TABLES))
        cell.uuid = new_uuid()
        url = "{scheme}://{username}:{password}@{hostname}:{port}/" + cell.name + "?{query}"
        cell.id = self.api.insert(
            "cell_mappings", uuid=cell.uuid, name=name, database_connection=url
        )
        return cell

    def add_aggregate(self, name, *hosts, **metadata):
        id_ = self.api.insert("aggregates", uuid=new_uuid(), name=name)
        for host in hosts:
            self.api.insert("aggregate_hosts", aggregate_id=id_, host=host)
        for key, value in metadata.items():
            self.api.insert("aggregate_metadata", aggregate_id=id_, key=key, value=value)

    def add_flavor(self, name, specs):
        sizes = {"vcpus": 2, "memory_mb": 2048, "root_gb": 1, "swap": 0}
        id_ = self.api.insert("flavors", name=name, flavorid=name, **sizes)
        for key, value in specs.items():
            self.api.insert("flavor_extra_specs", flavor_id=id_, key=key, value=value)

    @property
    def sections(self):
        """Those of its nova.conf."""
        cell0 = f"{self.cell0_url}?charset=utf8&plugin=dbcounter"
        return {"api_database": {"connection": self.api.url}, "database": {"connection": cell0}}

    def _copy(self, kind, tables):
        url, model = self._mariadb.create_database(), self._models[kind].rpartition("/")[2]
        copies = [
            f"CREATE TABLE {t} LIKE {model}.{t}" for t in (*tables.split(), "alembic_version")
        ]
        copies.append(f"INSERT INTO alembic_version SELECT * FROM {model}.alembic_version")
        self._mariadb.query("; ".join(copies), url)
        return url


@pytest.fixture
def nova(mariadb, tmp_path):
    if mariadb not in _made:
        urls = {kind: mariadb.create_database() for kind in ("api", "cell")}
        for url in urls.values():
            mariadb.query("ALTER DATABASE CHARACTER SET utf8", url)  # as Nova's schema expects
        config = Path(tmp_path, "manage.conf")
        config.write_text(
            f"[api_database]\nconnection = {urls['api']}\n[database]\nconnection = {urls['cell']}\n"
        )
        run([sys.executable, "-P", "-W", "ignore", "-c", MANAGE, config], cwd=tmp_path)
        _made[mariadb] = urls
    return Nova(mariadb, _made[mariadb])

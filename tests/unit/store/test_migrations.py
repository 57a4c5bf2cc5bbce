"""Migrations only add, so that the previous release keeps running on the new schema."""

import re
from pathlib import Path

import sqlalchemy as sa
from alembic import command, config
from kilonova.store import migrations


def columns(connection):
    inspector = sa.inspect(connection)
    return {
        (table, column["name"]): (str(column["type"]), column["nullable"], column["default"])
        for table in inspector.get_table_names()
        for column in inspector.get_columns(table)
    }


def test_each_migration_keeps_every_column_and_lets_old_inserts_work():
    folder = Path(migrations.__file__).parent
    revisions = sorted(
        re.findall(r"r(\d{4})_\w+\.py\b", " ".join(map(str, folder.glob("versions/*.py"))))
    )
    assert revisions[-1] == migrations.latest()
    with sa.create_engine("sqlite://").begin() as connection:
        alembic = config.Config(
            attributes={"connection": connection, "table": migrations.VERSION_TABLE}
        )
        alembic.set_main_option("script_location", str(folder))
        for revision in revisions:
            before = columns(connection)
            command.upgrade(alembic, revision)
            after = columns(connection)
            assert before.items() <= after.items(), f"{revision} must only add"
            old_tables = {table for table, _ in before}
            for (table, name), (_, nullable, default) in after.items() - before.items():
                assert table not in old_tables or nullable or default is not None, (table, name)

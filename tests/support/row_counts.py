"""How many rows a database reads to do some work, by its own counters."""

import json

import sqlalchemy as sa
from kilonova.store import schema

_SQLITE_STEPS_A_ROW = 8  # about what it takes to read a row and test it


async def analyze(store):
    """Gather the statistics that a server would in time gather by itself. SQLite never does."""
    dialect = store.database._engine.name
    statement = {"postgresql": "ANALYZE", "mysql": "ANALYZE TABLE"}.get(dialect)
    if statement:
        tables = ", ".join(schema.metadata.tables)
        await store.database.read(lambda c: c.exec_driver_sql(f"{statement} {tables}"))


async def rows_read(store, work):
    """Await some work, and then repeat its statements to count the rows that they read."""
    engine, statements = store.database._engine, []
    count = {"sqlite": _on_sqlite, "postgresql": _on_postgresql, "mysql": _on_mysql}[engine.name]

    def note(_connection, _cursor, sql, values, *_):
        if sql.startswith("SELECT"):
            statements.append((sql, values))

    async def repeat(connection):
        return sum([await count(connection, *each) for each in statements])

    sa.event.listen(engine.sync_engine, "before_cursor_execute", note)
    try:
        await work
    finally:
        sa.event.remove(engine.sync_engine, "before_cursor_execute", note)
    return await store.database.read(repeat)


async def _on_sqlite(connection, sql, values):
    driver, ticks = (await connection.get_raw_connection()).driver_connection, []
    await driver.set_progress_handler(lambda: ticks.append(1), _SQLITE_STEPS_A_ROW)
    await connection.exec_driver_sql(sql, values)
    await driver.set_progress_handler(None, 0)
    return len(ticks)


async def _on_postgresql(connection, sql, values):
    def read_by(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        own = own * node["Actual Loops"] if "Relation Name" in node else 0
        return own + sum(map(read_by, node.get("Plans", ())))

    found = await connection.exec_driver_sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", values)
    plans = found.scalar()
    return read_by((json.loads(plans) if isinstance(plans, str) else plans)[0]["Plan"])


async def _on_mysql(connection, sql, values):
    async def so_far():
        status = dict((await connection.exec_driver_sql("SHOW SESSION STATUS")).all())
        # A row that a condition removes within the index counts as no read.
        passed_over = int(status.get("Handler_icp_attempts", 0)) - int(
            status.get("Handler_icp_match", 0)
        )
        ways = ("first", "key", "last", "next", "prev", "rnd", "rnd_next")
        return passed_over + sum(int(status[f"Handler_read_{way}"]) for way in ways)

    first, before = await so_far(), await so_far()  # asking reads rows too
    await connection.exec_driver_sql(sql, values)
    return await so_far() - before - (before - first)

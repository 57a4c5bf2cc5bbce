"""A page of a list costs what it returns, however long the list is and wherever the page lies."""

from functools import partial

from kilonova.store import open_store, schema
from kilonova.store.columns import Document
from kilonova.store.inventory import baremetal
from kilonova.store.queries import catalog, history, hosts, listing, servers
from kilonova.store.queries.attributes import Attribute, Sort
from kilonova.store.queries.conditions import TimeRange
from kilonova.store.queries.paging import Window

from tests.support.clouds import settings_for
from tests.support.row_counts import analyze, rows_read

ROWS, PAGE = 3000, 5  # of each kind
MOST_READ = ROWS // 6
LATELY = TimeRange(since=ROWS - 10)
END = {"host_uuid": "", "host": "", "node_uuid": "", "node": ""}


def key(n, batch=0):
    """Keys are in no order of time, as UUIDs are not."""
    return f"{n * 7919 % ROWS:08}-0000-4000-8000-{batch:012}"


def project(n):
    """Half of the rows are one project's, and another has only the few oldest."""
    return "small" if n < PAGE else "large" if n % 2 else f"other-{n % 100}"


async def fill(store):
    """Give each list its rows, of which the n-th was made and last changed at the time n."""

    async def add(table, key_name="uuid", batch=0, **columns):
        def value(column, n):
            given = columns.get(column.name)
            if given is not None:
                return given(n) if callable(given) else given
            if column.name in (key_name, "name"):
                return key(n, batch)
            if column.name in ("project_id", "owner"):
                return project(n)
            if isinstance(column.type, Document):
                return [] if column.name not in ("properties", "extra_specs", "pooled") else {}
            return {float: n, int: 1, bool: True, str: "{}"}[column.type.python_type]

        wanted = [c for c in table.c if not c.nullable or c.name in (*columns, "owner")]
        rows = [{column.name: value(column, n) for column in wanted} for n in range(ROWS)]
        await store.database.write(lambda connection: connection.execute(table.insert(), rows))

    for batch, status in enumerate(("ACTIVE", "ERROR", "DELETED")):
        await add(schema.servers, batch=batch, status=status, launched_at=lambda n: n)
    await add(schema.actions, server_uuid=lambda n: key(n // 2), name="stop")
    moves = {"source": END, "status_before": "ACTIVE", "server_uuid": lambda n: key(n // 2)}
    await add(schema.migrations, kind="evacuation", **moves)
    await add(schema.flavors, "id")
    await add(schema.images, "id", visibility=lambda n: "public" if n == 0 else "private")
    await add(schema.server_groups, "id")
    await add(schema.providers, host_uuid="host", inventories={})
    await add(schema.baremetal_nodes)
    await analyze(store)


def lists(store):
    """Yield each list's name, and a function that reads a window of it."""

    def of_servers(**wanted):
        wanted = servers.ServerFilter(**{"deleted": False} | wanted)
        return lambda window: servers.list_servers(store, wanted, window, "nova")

    def oldest_first(window):
        sort = [Sort(Attribute(["created_at"]))]
        return of_servers()(Window(window.limit, window.marker, sort=sort))

    async def of_bare_metal(window):
        wanted = baremetal.NodeListing(window.limit, marker=window.marker)
        return await baremetal.list_nodes(store, wanted)

    def of(read, wanted):
        return partial(read, store, wanted)

    yield "servers", of_servers()
    yield "servers, oldest first", oldest_first
    yield "servers of a project", of_servers(project_id="large")
    yield "servers of a small project", of_servers(project_id="small")
    yield "servers in error", of_servers(statuses=["ERROR"])
    yield "servers, deleted", of_servers(deleted=True)
    yield "servers changed ever", of_servers(deleted=None, updated=TimeRange(since=0))
    yield "servers changed lately", of_servers(deleted=None, updated=LATELY)
    yield (
        "servers of a project changed lately",
        of_servers(project_id="large", deleted=None, updated=LATELY),
    )
    for name, project_id in (("usage", None), ("usage of a project", "large")):
        for period, start in (("ever", 0), ("lately", LATELY.since)):
            read = partial(servers.servers_during, store, project_id, start, ROWS)
            yield f"{name}, {period}", read
    yield "actions of a server", of(history.list_actions, history.ActionFilter(key(0)))
    yield "migrations", of(history.list_migrations, history.MigrationFilter())
    yield "migrations of a server", of(history.list_migrations, history.MigrationFilter(key(0)))
    yield (
        "migrations changed lately",
        of(history.list_migrations, history.MigrationFilter(updated=LATELY)),
    )
    yield "flavors", of(catalog.list_flavors, catalog.FlavorFilter())
    yield "images", of(catalog.list_images, catalog.ImageFilter())
    for owner in ("large", "small"):
        yield f"images, {owner}", of(catalog.list_images, catalog.ImageFilter(visible_to=owner))
    yield "server groups", of(catalog.list_groups, None)
    yield "server groups of a project", of(catalog.list_groups, "large")
    yield "hypervisors", of(hosts.list_nodes, hosts.NodeFilter())
    yield "bare metal nodes", of_bare_metal


async def test_page_reads_few_rows(tmp_path, any_database_url, monkeypatch):
    monkeypatch.setattr(listing, "FEW_CHANGED", 40)
    settings = settings_for(tmp_path, database={"connection": any_database_url})
    costs = {}
    async with open_store(settings, migrate=True) as store:
        await fill(store)
        for name, read in lists(store):
            costs[name] = await rows_read(store, read(Window(PAGE)))
            if "small" not in name and "a server" not in name:
                later = Window(PAGE, key(ROWS // 2 + 1))
                costs[f"{name}, from the middle"] = await rows_read(store, read(later))
    assert min(costs.values()) > 0
    assert {name: rows for name, rows in costs.items() if rows > MOST_READ} == {}

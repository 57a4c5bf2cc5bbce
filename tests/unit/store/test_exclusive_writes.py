"""An exclusive write commits its search's own edits and its change together, or neither."""

import pytest
from kilonova.objects.errors import Conflict
from kilonova.providers.host import AggregateInfo
from kilonova.settings import Settings
from kilonova.store import open_store, schema
from kilonova.store.inventory.aggregates import CreateAggregate


@pytest.fixture
async def store(tmp_path):
    async with open_store(Settings(default={"state_path": tmp_path}), migrate=True) as opened:
        await opened.write(CreateAggregate(AggregateInfo("first", "taken")))
        await opened.liveness.record_without_agent(up=(), down=["host"])
        yield opened


def clear_heartbeats_and_create(name):
    async def prepare(connection):
        await connection.execute(schema.heartbeats.delete())
        return CreateAggregate(AggregateInfo("second", name))

    return prepare


async def test_exclusive_write_returns_its_result_and_enters_the_feed(store):
    before = await store.feed.revision()
    created = await store.write_exclusively(clear_heartbeats_and_create("free"))
    delta = await store.feed.changes_since(before)
    assert (delta.revision, delta.aggregates) == (before + 1, {"second": created.aggregate})
    assert await store.liveness.silent() == set()


async def test_refused_exclusive_write_undoes_what_its_search_wrote(store):
    before = await store.feed.revision()
    with pytest.raises(Conflict, match="exists already"):
        await store.write_exclusively(clear_heartbeats_and_create("taken"))
    assert await store.feed.revision() == before
    assert await store.liveness.silent() == {"host"}

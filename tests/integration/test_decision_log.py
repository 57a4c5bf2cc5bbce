from kilonova.scheduler.decisions.log import DecisionEntry, DecisionLog
from kilonova.scheduler.decisions.trace import DecisionTrace
from kilonova.store.queries.search import servers_matching, servers_on
from kilonova.store.queries.servers import servers_named

from tests.support.clouds import cloud_of, flavor, host, new_uuid


async def test_journal_is_searched_and_trimmed_on_each_database(tmp_path, any_database_url):
    async with cloud_of(tmp_path, only=[], database={"connection": any_database_url}) as cloud:
        journal, servers = DecisionLog(cloud.store, "a", kept_bytes=1000), []
        for second in range(12):
            servers.append(new_uuid())
            journal.add(
                DecisionEntry(second, None, servers[-1:], "a\0b", 1, "No.", DecisionTrace())
            )
            await journal.write()
        kept = [decision.at for decision in await journal.read(None, 50)]
        assert kept in ([11, 10, 9], [11, 10, 9, 8])
        [found] = await journal.read(servers[10], 50)
        assert (found.at, found.explanation.flavor) == (10, "a\0b")
        [older] = await journal.read(None, 1, before=11, refused=True)
        assert older.at == 10


async def test_servers_are_searched_on_each_database(tmp_path, any_database_url):
    async with cloud_of(tmp_path, host("a"), database={"connection": any_database_url}) as cloud:
        [server] = await cloud.build(flavor(1, 512))
        [stored] = await servers_named(cloud.store, server.name, 1)
        for found in (
            await servers_matching(cloud.store, server.name[1:].upper(), 5),
            await servers_matching(cloud.store, server.uuid[:8].upper(), 5),
            await servers_on(cloud.store, stored.node_uuid, 5),
        ):
            assert [(each.uuid, each.name) for each in found] == [(server.uuid, server.name)]
        assert await servers_matching(cloud.store, "%", 5) == []

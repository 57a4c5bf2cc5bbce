from kilonova.scheduler.decisions.log import DecisionEntry, DecisionLog
from kilonova.scheduler.decisions.trace import DecisionTrace

from tests.support.clouds import cloud_of, new_uuid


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

"""Purging on the database servers, and by the command beside a running cloud."""

import asyncio
import json

import pytest

from tests.functional.test_purge import check_purge, counts
from tests.support.clouds import cloud_of, host


@pytest.mark.slow
async def test_purge_on_every_server(tmp_path, any_server_url, monkeypatch):
    database = {"connection": any_server_url}
    async with cloud_of(tmp_path, host("a"), host("b"), database=database) as cloud:
        await check_purge(cloud, monkeypatch)


async def test_command_purges_a_running_cloud(services):
    def purge(date):
        flags = "--state-dir", services.folder, "--json", "--before", date
        return asyncio.to_thread(services.run, "db", "purge", *flags)

    async with cloud_of(services.folder, host("a")) as cloud:
        gone, _ = await cloud.start_build(count=2)
        await cloud.delete(gone)
        done = await purge("2999-01-01")
        assert json.loads(done.stdout)["purged"]["servers"] == 1
        assert await counts(cloud, "servers") == [1]
    done = await purge("yesterday")
    assert (done.returncode, "not a date" in done.stderr) == (2, True)

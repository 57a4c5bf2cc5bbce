"""One project's builds, however many, leave a conductor free for the others'."""

import asyncio

import pytest
from kilonova.conductor import admission
from kilonova.objects.errors import Unavailable
from kilonova.rpc import Context
from kilonova.scheduler.service import serve_scheduler

from tests.support.clouds import cloud_of, flavor, host

BIG = host("a", vcpus=10_000, memory_mb=10**8, disk_gb=10**6)


async def build_for(cloud, project, count=1):
    context = Context(project_id=project, user_id="user")
    return await cloud.conductor.build_servers(context, ["server"] * count, flavor())


async def test_projects_that_take_all_they_can_leave_room_for_another(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 40)
    async with cloud_of(tmp_path, BIG, only=["conductor", "compute"]) as cloud:
        taken = []
        for project, share in (("first", 20), ("second", 10)):
            asked = [build_for(cloud, project, 5) for _ in range(10)]
            answers = await asyncio.gather(*asked, return_exceptions=True)
            accepted = [u for each in answers if not isinstance(each, Unavailable) for u in each]
            assert len(accepted) == share
            taken += accepted
        with pytest.raises(Unavailable, match="20 servers wait in it for this project"):
            await build_for(cloud, "first")
        taken += await build_for(cloud, "third")
        async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
            assert {server.status for server in await cloud.settle(taken)} == {"ACTIVE"}
            assert len(await build_for(cloud, "first", 20)) == 20


async def test_plain_build_is_stored_ahead_of_another_projects_large_requests(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(admission, "MAX_PLAIN_WRITE", 2)
    async with cloud_of(tmp_path, BIG) as cloud:
        large = [asyncio.create_task(build_for(cloud, "busy", 3)) for _ in range(10)]
        await asyncio.create_task(build_for(cloud, "plain"))
        assert sum(request.done() for request in large) <= 2
        built = await cloud.settle([u for each in await asyncio.gather(*large) for u in each])
        assert [server.status for server in built] == ["ACTIVE"] * 30


async def test_request_that_is_assigned_in_parts_is_built_whole(tmp_path):
    async with cloud_of(tmp_path, BIG) as cloud:
        assert [server.status for server in await cloud.build(count=101)] == ["ACTIVE"] * 101
        assert await cloud.used() == {"a": 101}

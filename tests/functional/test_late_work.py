"""Steps whose lease has expired, and calls whose caller has given up."""

import asyncio

import pytest
from kilonova.conductor.operations.leases import TakeOver
from kilonova.rpc.compute import ComputeAPI
from kilonova.rpc.scheduler import SchedulerAPI
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import schema
from kilonova.testing import eventually
from oslo_messaging import MessagingTimeout

from tests.support.clouds import host, new_uuid, settings_for, spec
from tests.support.moving import QUICK_LEASES, reach


async def test_takeover_that_fails_holds_up_no_other(start, monkeypatch, caplog):
    cloud, sent, apply = await start(host("a"), **QUICK_LEASES), [], TakeOver.apply

    async def lose(api, context, host, attempt, **more):
        sent.append(attempt.server_uuid)

    def fail_for_the_first(change, unit):
        if change.uuid == broken.uuid:
            raise RuntimeError("This operation cannot be read.")
        return apply(change, unit)

    monkeypatch.setattr(ComputeAPI, "build_server", lose)
    await cloud.start_build()
    await reach(cloud, "spawn")
    [broken] = await cloud.rows(schema.operations.select())
    monkeypatch.setattr(TakeOver, "apply", fail_for_the_first)
    await eventually(lambda: "cannot be read" in caplog.text)
    [sound] = await cloud.start_build()
    await eventually(lambda: sent.count(sound) > 1)


async def test_queued_call_whose_caller_gave_up_claims_nothing(start, tmp_path):
    cloud = await start(host("a"), only=[])
    hasty = settings_for(tmp_path, default={"rpc_response_timeout": 0.3})
    async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
        pass  # its queue stays
    with pytest.raises(MessagingTimeout):
        await SchedulerAPI(cloud.transport, hasty).select_destinations(
            cloud.context, spec(), [new_uuid()]
        )
    await asyncio.sleep(0.3)  # the bus counts from the publish, which follows the call's start
    async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
        assert await cloud.place() == "a"
    assert await cloud.used() == {"a": 1}

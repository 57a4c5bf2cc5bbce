import uuid

import pytest
from kilonova.objects import Flavor, RequestSpec
from kilonova.rpc import Context, SchedulerAPI, open_transport
from kilonova.settings import Settings


def small_server():
    flavor = Flavor(name="small", vcpus=1, memory_mb=2048, root_gb=20)
    return RequestSpec.for_build(
        instance_uuid=str(uuid.uuid4()), flavor=flavor, project_id="demo", user_id="demo"
    )


@pytest.mark.asyncio
async def test_only_rpc_4_5_has_alternates(kilonova_cloud):
    scheduler = kilonova_cloud.scheduler
    [hosts] = await scheduler.select_destinations(Context(), small_server(), None)
    assert len(hosts) == 3

    kilonova_cloud.pin_rpc(scheduler="pike")
    [hosts] = await scheduler.select_destinations(Context(), small_server(), None)
    assert len(hosts) == 1


@pytest.mark.asyncio
async def test_own_client_reaches_the_scheduler(kilonova_rabbitmq_cloud):
    settings = Settings(default={"transport_url": kilonova_rabbitmq_cloud.transport_url})
    async with open_transport(settings) as transport:
        scheduler = SchedulerAPI(transport, settings)
        [hosts] = await scheduler.select_destinations(Context(), small_server(), None)
    assert hosts[0].service_host in kilonova_rabbitmq_cloud.hosts

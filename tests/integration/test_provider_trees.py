"""Pools, reshapes and bad reports through real agent processes."""

from kilonova.testing import all_ready

from tests.integration.deployments import Deployment
from tests.support.clouds import flavor


async def test_agents_share_a_pool_and_reshape_under_running_servers(
    services, transport_url, database_url
):
    deployment = Deployment(services, transport_url, database_url)
    deployment.sync()
    flat, faulty, *_ = all_ready(
        deployment.agent("gpu", wait=False, disk_pool="nfs", vgpus=4),
        deployment.agent("faulty", wait=False, fail_reports="negative_inventory"),
        deployment.agent("plain", wait=False, disk_pool="nfs"),
        deployment.start("conductor", wait=False),
        deployment.start("scheduler", wait=False),
    )
    assert 'Provider "faulty", inventory of VCPU' in faulty.output()
    size = flavor(root_gb=100, specs={"resources:VGPU": "1"})
    async with deployment.tenant() as cloud:
        await cloud.build(flavor(root_gb=100), force_hosts=["plain"])
        first, _ = await cloud.build(size, count=2)
        assert await cloud.used("VGPU") == {"gpu": 2}

        assert flat.stop() == 0
        nested = deployment.agent("gpu", disk_pool="nfs", vgpus=4, gpus=2)
        assert await cloud.used("VGPU") == {"gpu_gpu0": 1, "gpu_gpu1": 1}

        await cloud.delete(first.uuid)
        await cloud.build(size, count=3)
        assert await cloud.used("VGPU") == {"gpu_gpu0": 2, "gpu_gpu1": 2}
        assert await cloud.used("DISK_GB") == {"nfs": 500}
    assert "Traceback" not in nested.output() + faulty.output()

"""How the operator's settings and aggregates steer the choice among acceptable hosts."""

from tests.support.clouds import host


async def test_aggregate_sets_the_multiplier_of_its_own_hosts(start):
    reserve = {"name": "reserve", "metadata": {"ram_weight_multiplier": "-1"}, "hosts": ["large"]}
    cloud = await start(
        host("large", memory_mb=65536), host("small"), fleet={"aggregates": [reserve]}
    )
    assert await cloud.select() == [["small", "large"]]


async def test_host_is_drawn_from_the_best_few(start):
    hosts = (host(f"h{n}", vcpus=100, memory_mb=100_000 * n) for n in range(1, 6))
    options = {"host_subset_size": 2, "weight_classes": "RAMWeigher"}
    cloud = await start(*hosts, filter_scheduler=options)
    assert {choices[0] for choices in await cloud.select(count=30)} == {"h4", "h5"}

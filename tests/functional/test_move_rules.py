"""A move is made only if real hosts could make it."""

import pytest
from kilonova.objects import ImageMeta
from kilonova.objects.errors import InvalidRequest

from tests.support import moving
from tests.support.clouds import flavor, host, new_uuid

GPU = {"vendor_id": "10de", "product_id": "1db4"}
ALIASES = [{"name": "fixed", **GPU}, {"name": "mobile", **GPU, "live_migratable": True}]
POOLS = [{**GPU, "count": 2, "tags": {"live_migratable": "true"}}]
TPM = [f"COMPUTE_SECURITY_TPM_{each}" for each in ("2_0", "TIS", "SECRET_SECURITY_USER")]
INTEL = {"cpu_info": {"arch": "x86_64", "vendor": "Intel"}}
# What sets a host apart, the kinds of move that it cannot take, and the reason.
UNLIKE = {
    "cell": ({"cell_uuid": new_uuid()}, moving.KINDS, "another cell"),
    "architecture": ({"cpu_info": {"arch": "aarch64"}}, moving.KINDS, "CPU architecture"),
    "type": ({"hypervisor": {"type": "VMware"}}, moving.KINDS[:3], "type of hypervisor"),
    "version": ({"hypervisor": {"version": 1}}, ["live_migrate"], "is older"),
    "vendor": ({"cpu_info": {"vendor": "AMD"}}, ["live_migrate"], "another vendor"),
}


@pytest.mark.parametrize("case", UNLIKE)
async def test_move_passes_over_a_host_that_is_unlike_its_source(start, case):
    difference, refused, reason = UNLIKE[case]
    sources = host("{n}", count=len(moving.KINDS), **INTEL)
    roomy = host("unlike", 64, 65536, 1000, **difference)
    cloud = await start(sources, host("alike", 16, 16384, 200, **INTEL), roomy)
    for number, kind in enumerate(moving.KINDS):
        server = await moving.built_on(cloud, str(number))
        if kind in refused:
            with pytest.raises(InvalidRequest, match=reason):
                await moving.begin(cloud, kind, server, "unlike")
        server, _ = await moving.move(cloud, kind, server)
        assert server.host == ("alike" if kind in refused else "unlike"), kind


async def test_move_with_only_unlike_hosts_says_why_it_failed(start):
    cloud = await start(host("a"), host("old", hypervisor={"version": 1}))
    server, migration = await moving.move(cloud, "live_migrate", await moving.built_on(cloud, "a"))
    assert (server.host, "hypervisor is older" in migration.fault) == ("a", True)


@pytest.mark.parametrize(
    ("specs", "refused", "reason", "allowed"),
    [
        ({"pci_passthrough:alias": "fixed:1"}, "live_migrate", "not live_migratable", "migrate"),
        ({"pci_passthrough:alias": "mobile:1,fixed:1"}, "live_migrate", "'fixed'", "evacuate"),
        ({"pci_passthrough:alias": "mobile:1"}, None, None, "live_migrate"),
        ({"hw:tpm_version": "2.0"}, "live_migrate", "virtual TPM", "migrate"),
    ],
)
async def test_what_a_guest_holds_rules_out_some_moves(start, specs, refused, reason, allowed):
    hosts = host("{n}", count=2, pci_pools=POOLS, traits=TPM)
    cloud = await start(hosts, pci={"alias": ALIASES})
    server = await moving.built_on(cloud, "0", flavor(specs=specs))
    if refused:
        with pytest.raises(InvalidRequest, match=reason):
            await moving.begin(cloud, refused, server)
    assert (await moving.move(cloud, allowed, server))[0].host == "1"


async def test_resize_cannot_shrink_a_disk(start):
    cloud = await start(host("a"), host("b"))
    server = await moving.built_on(cloud, "a", flavor(root_gb=20, ephemeral_gb=5))
    for root, ephemeral, disk in [(0, 5, "root"), (1, 5, "root"), (40, 4, "ephemeral")]:
        with pytest.raises(InvalidRequest, match=f"{disk} disk cannot shrink"):
            await moving.begin(
                cloud, "resize", server, size=flavor(root_gb=root, ephemeral_gb=ephemeral)
            )
    assert await cloud.used("DISK_GB") == {"a": 25}


async def test_guest_with_a_tpm_is_refused_what_would_lose_it(start):
    cloud, tpm = (
        await start(host("a", traits=TPM), host("b", traits=TPM)),
        {"hw:tpm_version": "2.0"},
    )
    server = await moving.built_on(cloud, "a", flavor(specs=tpm))
    with pytest.raises(InvalidRequest, match="virtual TPM"):
        await cloud.conductor.run_task(cloud.context, server.uuid, "shelve")
    with pytest.raises(InvalidRequest, match="virtual TPM"):
        await cloud.conductor.rebuild_server(cloud.context, server.uuid, ImageMeta(), None)
    for more, reason in [
        ({"hw:tpm_secret_security": "deployment"}, "TPM's secret"),
        ({"accel:device_profile": "fpga"}, "accelerator"),
    ]:
        with pytest.raises(InvalidRequest, match=reason):
            await moving.begin(cloud, "resize", server, size=flavor(specs=tpm | more))

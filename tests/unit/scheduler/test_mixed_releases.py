"""Hosts of several of Nova's releases in one cloud. tests/nova has their drivers' real traits."""

import json
from dataclasses import replace

import pytest
from kilonova.objects import ImageMeta, ImageMetaProps
from kilonova.objects.errors import NoValidHost
from kilonova.providers.host import Hypervisor
from kilonova.providers.index.delta import IndexDelta

from tests.support.clouds import flavor

from .fleets import Fleet

TPM = "COMPUTE_SECURITY_TPM_"
TPM_HOSTS = {
    "no swtpm": "",
    "2024.1": "2_0",
    "2025.1": "2_0 TIS CRB",
    "2025.1 with tis": "2_0 TIS",
    "34": "2_0 TIS CRB SECRET_SECURITY_USER SECRET_SECURITY_HOST",
    "34 with host secrets": "2_0 TIS CRB SECRET_SECURITY_HOST",
    "34 with no model": "2_0 SECRET_SECURITY_USER",
}


def add(fleet, name, traits, **fields):
    fleet.put(name, **fields)
    node = replace(fleet.index.forest.providers[name], traits=frozenset(traits))
    fleet.index.apply(IndexDelta(1, providers={name: node}))


async def hosts_that_take(fleet, extra_specs, **fields):
    """Fill the hosts, with one guest each. Return their names, and the refusal that follows."""
    size, taken = flavor(8, specs=extra_specs), set()
    with pytest.raises(NoValidHost) as refused:
        while True:
            taken.add(await fleet.pick(size, **fields))
    return taken, str(refused.value)


@pytest.mark.parametrize(
    ("extra_specs", "expected", "reason"),
    [
        ({}, {"2024.1", "2025.1", "2025.1 with tis", "34"}, "SECRET_SECURITY_USER"),
        ({"hw:tpm_model": "tpm-crb"}, {"2024.1", "2025.1", "34"}, "CRB"),
        ({"hw:tpm_secret_security": "host"}, {"34", "34 with host secrets"}, "SECRET"),
    ],
)
async def test_each_host_is_held_to_the_tpm_traits_of_its_release(extra_specs, expected, reason):
    fleet = Fleet()
    for name, traits in TPM_HOSTS.items():
        add(fleet, name, [TPM + trait for trait in traits.split()])
    taken, refusal = await hosts_that_take(fleet, {"hw:tpm_version": "2.0", **extra_specs})
    assert taken == expected
    assert f"lacks the trait {TPM}{reason}" in refusal


async def test_tpm_model_opens_an_aggregate_that_is_kept_for_it():
    fleet = Fleet(scheduler={"enable_isolated_aggregate_filtering": True})
    add(fleet, "kept", [f"{TPM}2_0", f"{TPM}TIS"], metadata={f"trait:{TPM}TIS": "required"})
    assert "is kept for" in await fleet.refusal()
    assert await fleet.pick(flavor(specs={"hw:tpm_version": "2.0"})) == "kept"


async def test_node_with_no_architecture_trait_goes_by_its_cpu():
    fleet = Fleet(
        scheduler={"image_metadata_prefilter": True},
        filter_scheduler={"enabled_filters": "ComputeFilter"},
    )
    for name, arch, traits in (
        ("old", "x86_64", []),
        ("old arm", "aarch64", []),
        ("new", "x86_64", ["HW_ARCH_X86_64"]),
        ("labelled otherwise", "x86_64", ["HW_ARCH_AARCH64"]),
    ):
        add(fleet, name, traits, hypervisor=Hypervisor(cpu_info=json.dumps({"arch": arch})))
    image = ImageMeta(properties=ImageMetaProps(hw_architecture="x86_64"))
    taken, _ = await hosts_that_take(fleet, {}, image=image)
    assert taken == {"old", "new"}

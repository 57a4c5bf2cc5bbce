"""kilonova accepts the hosts that stock Nova and Placement accept, and picks their best."""

import logging
from collections import Counter

import pytest
from kilonova.scheduler.plugins import WEIGHERS

from .cases import PLAIN_FILTERS, Case
from .comparison import compare
from .vocabulary import TRAITS

CASES = 2000

# Each must alone have removed a host in some case, or the comparison says nothing about it.
REASONS = """
    host.disabled host.down host.capabilities host.isolated host.instances host.io_ops host.ignored
    host.not_forced host.not_requested zone.other image.unsupported image.hypervisor_version
    image.address_bits image.isolated image.type image.device aggregate.extra_specs aggregate.image
    aggregate.tenant aggregate.flavor aggregate.not_tenants aggregate.isolated aggregate.other
    group.affinity group.anti_affinity hint.same_host hint.different_host pci.devices trait.missing
    trait.forbidden trait.root resource.VCPU resource.MEMORY_MB resource.DISK_GB resource.VGPU
    resource.CUSTOM_GOLD resource.MEM_ENCRYPTION_CONTEXT unit_size.VCPU providers.no_fit
    hint.query hint.cidr host.metrics
"""
# The traits that flavors and images are translated into.
TRANSLATED = ("SECURITY", "SEV", "PACKED", "ADDRESS_SPACE", "SOUND", "SOCKET", "EPHEMERAL")


@pytest.mark.timeout(1500)  # a dozen times what it needs of one core
async def test_decisions_are_novas(nova, caplog):
    caplog.set_level(logging.CRITICAL)  # Nova warns for most hosts of most cases
    seen = Counter()
    for seed in range(CASES):
        case = Case(seed)
        try:
            seen.update(await compare(nova, case))
        except Exception as error:
            error.add_note(f"Case({seed}): {case.request}\n{case.options}")
            raise

    expected = {*PLAIN_FILTERS, *(kind.__name__ for kind in WEIGHERS)} - {"AllHostsFilter"}
    expected |= {trait for trait in TRAITS if any(part in trait for part in TRANSLATED)}
    expected |= {*REASONS.split(), "invalid", "refused", "host_subset_size", "second of a batch"}
    assert expected - set(seen) == set()
    assert seen["a choice"] > CASES / 4, "too few cases left the weighers anything to decide"
    print(f"Cases in which each made a difference: {dict(seen)}")

"""The table between CPU flags and traits."""

import os_traits
import pytest
from kilonova.compute.drivers.libvirt.flags import FLAG_OF_TRAIT, flags_of, traits_of


def test_every_entry_is_a_standard_trait_and_maps_both_ways():
    assert set(FLAG_OF_TRAIT) <= set(os_traits.get_traits())
    for trait in FLAG_OF_TRAIT:
        [flag] = flags_of([trait])
        assert trait in traits_of([flag])
        assert flags_of(traits_of([flag])) == {flag}


@pytest.mark.parametrize(("flag", "vendor"), [("vmx", "INTEL"), ("svm", "AMD")])
def test_one_flag_stands_for_two_traits(flag, vendor):
    both = {f"HW_CPU_X86_{flag.upper()}", f"HW_CPU_X86_{vendor}_{flag.upper()}"}
    assert traits_of([flag]) == both
    assert [flags_of([trait]) for trait in both] == [{flag}, {flag}]


def test_sse3_is_read_in_both_spellings_and_asked_for_in_libvirts():
    assert traits_of(["pni"]) == traits_of(["sse3"]) == {"HW_CPU_X86_SSE3"}
    assert flags_of(["HW_CPU_X86_SSE3"]) == {"pni"}


def test_what_is_not_in_the_table_maps_to_nothing():
    assert flags_of(["CUSTOM_GOLD", "STORAGE_DISK_SSD"]) == set()
    assert traits_of(["fpu", ""]) == set()

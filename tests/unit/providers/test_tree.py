"""The ProviderTree, as a driver that was written for Nova uses it."""

import pytest
from kilonova.objects.errors import InvalidProvider
from kilonova.providers import Inventory, ProviderTree

AGGREGATE = "00000000-0000-4000-8000-00000000000a"


@pytest.fixture
def tree():
    tree = ProviderTree()
    tree.new_root("cn", None, generation=0)
    tree.update_inventory("cn", {"VCPU": Inventory(8, 2, 3.0), "VGPU": {"total": 4}})
    return tree


def test_inventory_is_plain_dicts_that_can_be_edited_and_handed_back(tree):
    root = tree.data("cn")
    assert root.inventory["VCPU"]["allocation_ratio"] == 3.0
    assert not tree.update_inventory("cn", root.inventory)
    del root.inventory["VGPU"]
    root.inventory["VCPU"]["total"] = 16
    assert tree.update_inventory("cn", root.inventory, generation=root.generation)
    assert tree.data("cn").inventories == {"VCPU": Inventory(16, 2, 3.0)}


def test_changing_a_copy_leaves_the_tree_alone(tree):
    before, root = tree.data("cn"), tree.data("cn")
    root.inventories.clear()
    root.traits.add("CUSTOM_A")
    root.aggregates.add(AGGREGATE)
    assert tree.data("cn") == before != root


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"total": 8}, Inventory(8, 2, 3.0)),
        ({"total": 1}, Inventory(1, 1, 3.0)),
        ({"total": 8, "reserved": 0, "allocation_ratio": 1.0}, Inventory(8)),
    ],
)
def test_ratio_and_reserve_stay_unless_the_driver_gives_them(tree, fields, expected):
    tree.update_inventory("cn", {"VCPU": fields})
    assert tree.data("cn").inventories == {"VCPU": expected}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tree: tree.data("lost"),
        lambda tree: tree.remove("lost"),
        lambda tree: tree.new_child("child", "lost"),
        lambda tree: tree.new_root("cn"),
        lambda tree: tree.add_traits("lost", "CUSTOM_A"),
        lambda tree: tree.update_traits("cn", ["lower"]),
        lambda tree: tree.add_aggregates("cn", "no-uuid"),
        lambda tree: tree.update_inventory("cn", {"VCPU": {"total": -1}}),
    ],
)
def test_mistake_is_a_value_error_that_names_the_provider(tree, mistake):
    with pytest.raises(ValueError, match=r'"(lost|cn)"') as raised:
        mistake(tree)
    assert isinstance(raised.value, InvalidProvider)


def test_providers_are_listed_parents_first_and_removed_with_their_descendants(tree):
    root, numa = tree.data("cn").uuid, tree.new_child("numa", "cn")
    nic, pool = tree.new_child("nic", numa), tree.new_root("pool")
    assert tree.get_provider_uuids("numa") == [numa, nic]
    assert tree.get_provider_uuids_in_tree("nic") == [root, numa, nic]
    tree.remove("numa")
    assert sorted(tree.get_provider_uuids()) == sorted([root, pool])


def test_lookups_follow_the_edits(tree):
    assert not tree.has_sharing_provider("VGPU")
    assert not tree.in_aggregates("cn", [AGGREGATE])
    assert tree.update_traits("cn", ["MISC_SHARES_VIA_AGGREGATE"])
    assert tree.update_aggregates("cn", [AGGREGATE.upper()])
    assert tree.has_sharing_provider("VGPU")
    assert tree.in_aggregates("cn", [AGGREGATE])
    assert tree.has_traits("cn", ["MISC_SHARES_VIA_AGGREGATE"])
    assert not tree.has_traits("cn", ["MISC_SHARES_VIA_AGGREGATE", "CUSTOM_A"])
    assert tree.has_inventory("cn")
    assert not tree.has_inventory(tree.new_child("empty", "cn"))

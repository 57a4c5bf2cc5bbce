"""Placement's rules for candidates, each on the smallest forest that shows it."""

from dataclasses import replace

import pytest
from kilonova.providers import Inventory
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.request.model import Constraints, ResourceRequest
from kilonova.providers.search import search

from tests.unit.providers.forests import group, having, index_of, provider, sharing_provider


def allocations(index, *groups, nested=True, **options):
    found = search(index, ResourceRequest(groups, **options), nested=nested)
    return [candidate.allocations for candidate in found if candidate]


def test_the_unsuffixed_group_spreads_its_classes_but_splits_none():
    index = index_of([provider("h", VCPU=2), provider("h/a", VGPU=1), provider("h/b", VGPU=1)])
    assert allocations(index, group(VCPU=2, VGPU=1)) == [
        {"h": {"VCPU": 2}, "h/a": {"VGPU": 1}},
        {"h": {"VCPU": 2}, "h/b": {"VGPU": 1}},
    ]
    assert allocations(index, group(VGPU=2)) == []
    assert allocations(index, group(1, VCPU=2, VGPU=1)) == []
    assert allocations(index, group(VCPU=2, VGPU=1), nested=False) == []


def test_a_trait_counts_only_on_a_provider_that_contributes():
    index = index_of([provider("h", ["CUSTOM_A"], VCPU=1), provider("h/a", VGPU=1)])
    assert allocations(index, group("", ["CUSTOM_A"], VCPU=1, VGPU=1))
    assert not allocations(index, group("", ["CUSTOM_A"], VGPU=1))
    assert allocations(index, group(VGPU=1), root_traits=having("CUSTOM_A"))


def test_a_roots_aggregate_spans_its_tree_for_the_unsuffixed_group_only():
    index = index_of([provider("h", aggregates=["east"]), provider("h/a", VGPU=1)])
    assert allocations(index, replace(group(VGPU=1), aggregates=having("east")))
    assert not allocations(index, replace(group(1, VGPU=1), aggregates=having("east")))


def test_a_sharing_provider_must_itself_be_in_a_required_aggregate():
    index = index_of(
        [provider("h", [], ["east", "san"], VCPU=1), sharing_provider("p", ["san"], DISK_GB=9)]
    )
    assert allocations(index, replace(group(VCPU=1, DISK_GB=1), aggregates=having("san")))
    assert not allocations(index, replace(group(VCPU=1, DISK_GB=1), aggregates=having("east")))


@pytest.mark.parametrize("path", ["h", "h/a"])
def test_max_unit_bounds_the_sum_of_groups_on_one_provider(path):
    index = index_of([provider("h"), provider(path, VGPU=Inventory(8, max_unit=3))])
    assert allocations(index, group(1, VGPU=1), group(2, VGPU=2)) == [{path: {"VGPU": 3}}]
    assert allocations(index, group(1, VGPU=2), group(2, VGPU=2)) == []


def test_a_resourceless_group_is_mapped_and_ties_a_subtree_together():
    index = index_of(
        [
            provider("h"),
            *(provider("h/a", ["CUSTOM_A"]), provider("h/a/x", VGPU=1)),
            *(provider("h/b"), provider("h/b/x", VGPU=1)),
        ]
    )
    groups = (group("card", ["CUSTOM_A"]), group("port", VGPU=1))
    (found,) = search(index, ResourceRequest(groups, same_subtree=(frozenset({"card", "port"}),)))
    assert found.allocations == {"h/a/x": {"VGPU": 1}}
    assert found.mappings == {"card": ("h/a",), "port": ("h/a/x",)}


def test_a_sharing_provider_is_counted_once_however_many_hosts_reach_it():
    hosts = [provider(name, [], ["san"], VCPU=8) for name in "abc"]
    index = index_of([*hosts, sharing_provider("p", ["san"], DISK_GB=1000)])
    assert allocations(index, group(DISK_GB=400)) == [{"p": {"DISK_GB": 400}}]
    for root, left in [("a", 3), ("b", 0)]:
        index.hold(root, {root: {"VCPU": 1}, "p": {"DISK_GB": 400}})
        assert len(allocations(index, group(VCPU=1, DISK_GB=400))) == left


def test_root_traits_apply_to_the_anchor_of_a_candidate_made_of_sharing_providers():
    index = index_of(
        [provider("h", ["CUSTOM_A"], ["san"]), sharing_provider("p", ["san"], DISK_GB=9)]
    )
    (found,) = search(index, ResourceRequest((group(DISK_GB=1),), root_traits=having("CUSTOM_A")))
    assert (found.root_uuid, found.allocations) == ("h", {"p": {"DISK_GB": 1}})


def test_a_limit_never_hides_the_only_tree_that_fits():
    index = index_of(provider(f"h{n}", ["CUSTOM_A"] * (n < 49), VCPU=1) for n in range(50))
    elsewhere = Constraints(forbidden=frozenset({"CUSTOM_A"}))
    for wanted in replace(group(VCPU=1), in_tree="h49"), replace(group(VCPU=1), traits=elsewhere):
        assert [c.root_uuid for c in search(index, ResourceRequest((wanted,)), 10)] == ["h49"]


def test_trees_may_be_removed_while_a_search_is_under_way():
    paths = [f"{root}{child}" for root in "ab" for child in ("", "/x")]
    index = index_of(provider(path, VGPU=1) for path in paths)
    found = search(index, ResourceRequest((group(VGPU=1),)))
    next(found)
    index.apply(IndexDelta(1, providers=dict.fromkeys(paths)))
    assert [candidate.allocations for candidate in found] == [{"a/x": {"VGPU": 1}}]


def test_a_limit_below_one_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        next(search(index_of([]), ResourceRequest((group(VCPU=1),)), limit=0))

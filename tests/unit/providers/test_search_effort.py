"""Effort follows the limit, not the combinations. It is counted in pauses, not in seconds."""

from collections import Counter
from itertools import islice

import pytest
from kilonova.providers.request.model import ResourceRequest
from kilonova.providers.search import candidates, search

from tests.unit.providers.brute_force import identity
from tests.unit.providers.forests import group, index_of, provider


def host(sizes, name="host"):
    return [provider(name), *(provider(f"{name}/{n}", VGPU=size) for n, size in enumerate(sizes))]


def vgpu_groups(amounts):
    return [group(number, VGPU=amount) for number, amount in enumerate(amounts)]


def assert_refused(providers, groups, most_pauses=30, nested=True, **options):
    index, request = index_of(providers), ResourceRequest(tuple(groups), **options)
    found = (
        candidates(index.forest, "host", request) if nested else search(index, request, 1, False)
    )
    yielded = list(islice(found, most_pauses + 1))
    assert not any(yielded)
    assert len(yielded) <= most_pauses


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("count", [6, 8])
def test_a_limit_is_filled_from_both_wide_hosts(count, isolate):
    index = index_of(host([1] * 8, "a") + host([1] * 8, "b"))
    request = ResourceRequest(tuple(vgpu_groups([1] * count)), isolate)
    found = list(filter(None, islice(search(index, request, limit=1000), 1010)))
    assert Counter(candidate.root_uuid for candidate in found) == {"a": 500, "b": 500}
    assert len(set(map(identity, found))) == 1000


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize("children", [8, 19])
def test_one_group_too_many_is_refused(children, isolate):
    assert_refused(host([1] * children), vgpu_groups([1] * (children + 1)), isolate=isolate)


def test_isolated_groups_are_refused_when_only_providers_are_short():
    assert_refused(host(range(50, 69)), vgpu_groups(range(1, 21)), isolate=True)


def test_large_groups_that_cannot_share_are_refused_among_small_ones():
    assert_refused(host(range(100, 112)), vgpu_groups([1, 2, 3, *range(60, 73)]))


def test_mixed_amounts_that_no_count_rules_out_are_refused():
    # Each 7 shuts a 4 out of its provider, and the other providers hold two 4s each.
    assert_refused(host([10] * 12), vgpu_groups([7] * 6 + [4] * 13), most_pauses=100)


def test_groups_that_crowd_onto_a_few_providers_are_refused():
    # Twelve groups, each with a trait of its own, between them accept eleven of thirty children.
    children = [
        provider(f"host/{n}", [f"CUSTOM_{t}" for t in range(12) if n < 11 and t != n], VGPU=1)
        for n in range(30)
    ]
    picky = [group(f"picky{t}", [f"CUSTOM_{t}"], VGPU=1) for t in range(12)]
    assert_refused([provider("host"), *children], vgpu_groups([1] * 10) + picky)


def test_providers_that_are_short_of_different_classes_are_refused():
    children = [provider(f"host/{n}", VGPU=1, VCPU=20 + n) for n in range(8)]
    children += [provider(f"host/{n}", VGPU=20 + n, VCPU=1) for n in range(8, 16)]
    assert_refused([provider("host"), *children], [group(n, VGPU=1, VCPU=1) for n in range(17)])


def test_an_impossible_last_group_is_refused():
    assert_refused(host([9] * 12), [*vgpu_groups([1] * 12), group("last", ["CUSTOM_A"], VGPU=1)])


def test_an_impossible_packing_behind_free_choices_is_refused():
    disks = [provider(f"host/disk{n}", DISK_GB=10) for n in range(4)]
    packing = [group(f"disk{n}", DISK_GB=size) for n, size in enumerate([7, 7, 4, 4, 4, 4, 4])]
    assert_refused(host(range(3, 15)) + disks, vgpu_groups([1, 2, 3] * 4) + packing)


def test_an_impossible_subtree_behind_free_choices_is_refused():
    providers = [*host(range(3, 23)), provider("host/cpu", VCPU=1)]
    pairs = [frozenset({str(n), str(n + 1)}) for n in range(0, 12, 2)]
    assert_refused(
        providers,
        [*vgpu_groups([1] * 13), group("cpu", VCPU=1)],
        same_subtree=(*pairs, frozenset({"12", "cpu"})),
    )


def test_more_subtrees_than_there_are_cards_is_refused():
    providers, groups, subtrees = [provider("host")], [], []
    for n in range(9):
        providers.append(provider(f"host/{n}", ["CUSTOM_CARD"]))
        providers += [provider(f"host/{n}/{port}", VGPU=1) for port in range(3)]
    for n in range(10):
        groups += [
            group(f"{n}", ["CUSTOM_CARD"]),
            group(f"{n}a", VGPU=1),
            group(f"{n}b", VGPU=1),
        ]
        subtrees.append(frozenset({f"{n}", f"{n}a", f"{n}b"}))
    assert_refused(providers, groups, most_pauses=300, same_subtree=tuple(subtrees))


def test_groups_that_need_several_children_are_refused_without_nesting():
    assert_refused(host([2] * 12), vgpu_groups([1] * 12), nested=False)


def test_the_one_child_that_a_late_group_needs_is_left_for_it():
    rare = provider("host/rare", ["CUSTOM_A"], VGPU=1)
    index = index_of([rare, *host([1] * 19)])
    request = ResourceRequest((*vgpu_groups([1] * 19), group("last", ["CUSTOM_A"], VGPU=1)))
    first = next(filter(None, islice(candidates(index.forest, "host", request), 5)))
    assert first.mappings["last"] == ("host/rare",)


def test_a_hard_packing_pauses():
    index = index_of(host(range(1000, 1012)))
    request = ResourceRequest(tuple(vgpu_groups([*range(700, 706), *range(400, 413)])))
    assert list(islice(candidates(index.forest, "host", request), 3)) == [None] * 3


def test_many_fruitless_trees_pause():
    index = index_of(p for n in range(100) for p in host([1, 1], f"host{n}"))
    yielded = list(search(index, ResourceRequest((group(VGPU=2),))))
    assert set(yielded) == {None}


def test_more_groups_than_the_stack_has_frames_are_placed():
    index = index_of(host([1100]))
    found = filter(
        None, candidates(index.forest, "host", ResourceRequest(tuple(vgpu_groups([1] * 1100))))
    )
    assert [candidate.allocations for candidate in found] == [{"host/0": {"VGPU": 1100}}]


def test_a_lone_root_that_fills_during_a_pause_is_not_offered():
    index = index_of(provider(name, VCPU=1) for name in "abc")
    found = search(index, ResourceRequest((group(VCPU=1),)))
    assert next(found).root_uuid == "a"
    index.hold("b", {"b": {"VCPU": 1}})
    assert [candidate.root_uuid for candidate in found if candidate] == ["c"]

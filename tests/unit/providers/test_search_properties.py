"""The search and its masks against brute force, on seeded random forests."""

from random import Random

import pytest
from kilonova.providers import Hosts
from kilonova.providers.index.masks import may_meet
from kilonova.providers.request.model import ResourceRequest
from kilonova.providers.search import candidates, search, select_providers

from tests.unit.providers.brute_force import every_candidate, identity, meets
from tests.unit.providers.forests import (
    TRAITS,
    group,
    index_of,
    provider,
    random_group,
    random_index,
    random_request,
)


def cases(count):
    for seed in range(count):
        random = Random(seed)
        index = random_index(random)
        yield seed, index, random_request(random, index)


def identities(found):
    return sorted(identity(candidate) for candidate in found if candidate)


def test_a_tree_gives_each_candidate_of_brute_force_once():
    fruitful = 0
    for seed, index, request in cases(500):
        for root in index.roots:
            expected = sorted(every_candidate(index.forest, root, request))
            assert identities(candidates(index.forest, root, request)) == expected, seed
            fruitful += bool(expected)
    assert fruitful > 200


@pytest.mark.parametrize("nested", [True, False])
def test_the_forest_gives_each_candidate_of_brute_force_once(nested):
    for seed, index, request in cases(300):
        by_tree = [every_candidate(index.forest, root, request, nested) for root in index.roots]
        expected = sorted(set().union(*by_tree))
        assert identities(search(index, request, nested=nested)) == expected, seed
        assert len(identities(search(index, request, 3, nested))) == min(3, len(expected)), seed


def test_pruning_loses_nothing_on_crowded_trees():
    outcomes = set()
    for seed in range(60):
        random = Random(seed)
        paths = ["host", "host/a", "host/a/x", "host/b", "host/b/x"]
        index = index_of(
            provider(path, random.sample(TRAITS, 2), VGPU=random.randint(2, 4), VCPU=2)
            for path in paths
        )
        groups = [
            group(
                number,
                random.sample(TRAITS, random.randint(0, 1)),
                VGPU=random.randint(1, 3),
                **random.choice([{}, {"VCPU": 1}, {"VCPU": 2}]),
            )
            for number in range(5)
        ]
        subtrees = [frozenset(random.sample("01234", 2)) for _ in range(random.randint(0, 3))]
        request = ResourceRequest(tuple(groups), random.random() < 0.2, tuple(subtrees))
        expected = sorted(every_candidate(index.forest, "host", request))
        assert identities(candidates(index.forest, "host", request)) == expected, seed
        outcomes.add(bool(expected))
    assert outcomes == {True, False}


def test_masks_keep_every_tree_that_has_a_candidate():
    dropped = 0
    for seed, index, request in cases(500):
        for root, kept in zip(index.roots, may_meet(Hosts(index), request), strict=True):
            assert kept or not every_candidate(index.forest, root, request), seed
            dropped += not kept
    assert dropped > 200


def test_masks_are_exact_for_one_group_on_simple_trees():
    outcomes = set()
    for seed, index, wide in cases(500):
        request = ResourceRequest(wide.groups[:1], root_traits=wide.root_traits)
        kept = may_meet(Hosts(index), request)
        for row in Hosts(index).simple.nonzero()[0]:
            assert kept[row] == bool(every_candidate(index.forest, index.roots[row], request)), seed
            outcomes.add(kept[row])
    assert outcomes == {True, False}


def test_selected_providers_are_those_that_meet_the_group_alone():
    for seed, index, _ in cases(300):
        wanted = random_group(Random(-seed), index, resourceless=seed % 2)
        expected = [u for u, p in index.forest.providers.items() if meets(index.forest, p, wanted)]
        assert sorted(p.uuid for p in select_providers(index, wanted)) == sorted(expected), seed

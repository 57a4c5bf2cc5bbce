"""What the search must find, by trying every combination against the rules."""

from collections import Counter
from itertools import product


def identity(candidate):
    return _identity(
        {(u, n): a for u, held in candidate.allocations.items() for n, a in held.items()},
        candidate.mappings,
    )


def every_candidate(forest, root_uuid, request, nested=True):
    root = forest.providers[root_uuid]
    if not request.root_traits.met_by(root.traits):
        return set()
    tree = [p for p in forest.providers.values() if p.root_uuid == root_uuid]
    aggregates = {uuid for member in tree for uuid in member.aggregates}
    sharing_providers = [
        p for p in forest.providers.values() if p.is_pool and p.aggregates & aggregates
    ]
    reach = tree + [shared for shared in sharing_providers if shared not in tree]

    found = set()
    for ways in product(*(_ways(forest, root, reach, group) for group in request.groups)):
        amounts, mappings = Counter(), {}
        for group, way in zip(request.groups, ways, strict=True):
            mappings[group.suffix] = {provider.uuid for provider in way}
            for (name, amount), provider in zip(group.resources, way, strict=False):
                amounts[provider.uuid, name] += amount
        suffixed = [uuid for suffix, uuids in mappings.items() if suffix for uuid in uuids]
        givers = {uuid for uuid, _ in amounts}
        if (
            all(fits(forest, uuid, name, amount) for (uuid, name), amount in amounts.items())
            and (not request.isolate or len(set(suffixed)) == len(suffixed))
            and all(
                _one_is_above_the_rest(forest, {u for suffix in suffixes for u in mappings[suffix]})
                for suffixes in request.same_subtree
            )
            and (nested or len({forest.providers[u].root_uuid for u in givers}) == len(givers))
        ):
            found.add(_identity(amounts, mappings))
    return found


def fits(forest, uuid, name, amount):
    inventory = forest.providers[uuid].inventories.get(name)
    return inventory is not None and inventory.fits(amount, forest.used(uuid, name))


def meets(forest, provider, group):
    return (
        all(fits(forest, provider.uuid, *resource) for resource in group.resources)
        and group.traits.met_by(provider.traits)
        and group.aggregates.met_by(provider.aggregates)
        and (not group.in_tree or group.in_tree in forest.trees[provider.root_uuid])
    )


def _ways(forest, root, reach, group):
    """List the ways to meet one group, each as a provider for each of its classes."""
    size = len(group.resources) or 1
    if group.suffix:
        return [(provider,) * size for provider in reach if meets(forest, provider, group)]

    def is_allowed(provider):
        own = provider.root_uuid == root.uuid
        members = [provider, root] if own else [provider]
        return (
            any(all(m.aggregates & any_of for any_of in group.aggregates.required) for m in members)
            and not group.aggregates.forbidden & (provider.aggregates | root.aggregates)
            and (not group.in_tree or (own and group.in_tree in forest.trees[root.uuid]))
        )

    return [
        way
        for way in product(filter(is_allowed, reach), repeat=size)
        if group.traits.met_by({trait for provider in way for trait in provider.traits})
        and all(fits(forest, p.uuid, *r) for p, r in zip(way, group.resources, strict=False))
    ]


def _one_is_above_the_rest(forest, uuids):
    def lineage(uuid):
        return {uuid} | lineage(forest.providers[uuid].parent_uuid) if uuid else set()

    return bool(uuids.intersection(*map(lineage, uuids)))


def _identity(amounts, mappings):
    return (
        tuple(sorted(amounts.items())),
        tuple(sorted((suffix, tuple(sorted(uuids))) for suffix, uuids in mappings.items())),
    )

"""Whether any host has the traits that a flavor needs. Free room plays no part."""

from collections.abc import Collection, Iterator

from ...providers.request.model import Constraints, ResourceRequest
from .placement import HostTraits


def names_in(request: ResourceRequest) -> Iterator[str]:
    """Yield every trait that could decide whether a host suits a request."""
    for constraints in (request.root_traits, *(group.traits for group in request.groups)):
        yield from constraints.forbidden.union(*constraints.required)
        for newer in constraints.newer:
            yield from (newer.name, *newer.signs)


def why_no_host(request: ResourceRequest, hosts: Collection[HostTraits]) -> str | None:
    """Name the first condition that leaves no host, or return None if a host meets them all."""
    remaining = list(hosts)
    for on_root, condition, words in _conditions(request):
        meeting = [
            host for host in hosts if condition.met_by(host.root if on_root else host.anywhere)
        ]
        if not (remaining := [host for host in remaining if host in meeting]):
            others = " that meets the flavor's other needs" if meeting else ""
            return f"No host{others} {words}."
    return None


def _conditions(request: ResourceRequest) -> Iterator[tuple[bool, Constraints, str]]:
    """Yield each condition: whether it is on the node itself, what it is, and its words."""
    root = request.root_traits
    # Memory comes from the node, so what its group forbids is forbidden there.
    with_memory = (group for group in request.groups if "MEMORY_MB" in dict(group.resources))
    for on_root, traits in ((True, root), *((False, group.traits) for group in request.groups)):
        for any_of in traits.required:
            yield on_root, Constraints((any_of,)), f"has the trait {' or '.join(sorted(any_of))}"
    for newer in root.newer:
        yield True, Constraints(newer=(newer,)), f"has the trait {newer.name}"
    for name in sorted(root.forbidden.union(*(group.traits.forbidden for group in with_memory))):
        yield True, Constraints(forbidden=frozenset([name])), f"is without the trait {name}"

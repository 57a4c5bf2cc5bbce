"""A request's NUMA guest, and the resources that its pinned CPUs claim."""

import functools
from dataclasses import replace
from typing import NamedTuple

from ...objects.errors import InvalidRequest
from ...objects.spec_view import FlavorView, ImageView, NumaCellView, NumaView, SpecView
from ..request.from_spec import resource_request
from ..request.model import Constraints, ResourceGroup, ResourceRequest
from .flavors import HYPERTHREADING, FlavorTopology, mentions_numa
from .topology import MAX_CELLS, GuestCell, Networks, NumaGuest, PageSize

_PAGE_WORDS: dict[int, PageSize] = {-1: "small", -2: "large", -3: "any"}


class NumaRequest(NamedTuple):
    """A request's NUMA guest, the resources that it claims, and its fallback to VCPU."""

    guest: NumaGuest | None
    resources: ResourceRequest
    fallback: ResourceRequest | None = None


def request_of(spec: SpecView) -> NumaRequest:
    """Return all that a spec claims, and its guest if it has a topology."""
    plain = resource_request(spec)
    if spec.numa or mentions_numa(spec.flavor, spec.image):
        return numa_request(spec.flavor, spec.image, spec.numa, plain)
    return NumaRequest(None, plain)


@functools.lru_cache(maxsize=1024)
def numa_request(
    flavor: FlavorView, image: ImageView | None, sent: NumaView | None, plain: ResourceRequest
) -> NumaRequest:
    """Return the guest that was ``sent``, or else the flavor's, with PCPU for its pinned CPUs.

    ``plain`` is what the request would claim if it pinned nothing.
    """
    described = FlavorTopology(flavor, image)
    guest = _guest_of(sent) if sent else described.guest()
    policy = described.cpu_policy()
    if guest is None or policy in (None, "shared"):  # resources:PCPU needs no translation
        return NumaRequest(guest, plain)

    unsuffixed = next((group for group in plain.groups if not group.suffix), ResourceGroup())
    shared = sum(cell.shared_cpus for cell in guest.cells) if policy == "mixed" else 0
    dedicated = flavor.vcpus - shared + guest.isolates_emulator
    if dedicated < 1:
        raise InvalidRequest("RequestSpec.numa_topology: pins none of the flavor's CPUs.")
    amounts = dict(unsuffixed.resources) | {"VCPU": shared, "PCPU": dedicated}
    pinned = replace(
        unsuffixed,
        resources=tuple(each for each in sorted(amounts.items()) if each[1]),
        traits=_with_threads(unsuffixed.traits, described.thread_policy()),
    )
    groups = (pinned, *(group for group in plain.groups if group.suffix))
    may_fall_back = policy == "dedicated" and "VCPU" in dict(unsuffixed.resources)
    return NumaRequest(guest, replace(plain, groups=groups), plain if may_fall_back else None)


def _with_threads(traits: Constraints, policy: str | None) -> Constraints:
    """Require or forbid hyperthreading, as a CPU thread policy implies."""
    if policy == "require":
        return replace(traits, required=(*traits.required, frozenset([HYPERTHREADING])))
    if policy == "isolate":
        return replace(traits, forbidden=traits.forbidden | {HYPERTHREADING})
    return traits


def _guest_of(sent: NumaView) -> NumaGuest:
    if len(sent.cells) > MAX_CELLS:
        raise InvalidRequest(f"RequestSpec.numa_topology: has over {MAX_CELLS} cells.")
    networks = Networks(sent.networks.physnets, sent.networks.tunneled) if sent.networks else None
    return NumaGuest(tuple(map(_cell_of, sent.cells)), sent.isolates_emulator, networks)


def _cell_of(cell: NumaCellView) -> GuestCell:
    size, policy = cell.pagesize or 0, cell.cpu_policy or "shared"
    if size < 0 and size not in _PAGE_WORDS:
        raise InvalidRequest(f"RequestSpec.numa_topology: {size} is no page size.")
    shared, dedicated = cell.cpus, cell.pinned_cpus
    if policy == "dedicated":  # before version 1.5, a cell listed its pinned CPUs with the others
        shared, dedicated = 0, dedicated or shared
    threads = cell.cpu_thread_policy or "prefer"
    return GuestCell(
        cell.memory, shared, dedicated, _PAGE_WORDS.get(size, size or None), policy, threads
    )

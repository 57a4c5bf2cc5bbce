"""The resources, traits and request groups that a RequestSpec asks for."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import os_resource_classes

from ...objects.errors import InvalidRequest
from ...objects.spec_view import FlavorView, ImageView, PciRequestView, RequestGroupView, SpecView
from ..names import check_resource_class, check_trait
from ..provider import MAX_AMOUNT
from .features import requirements_of
from .model import Constraints, ResourceGroup, ResourceRequest

MAX_GROUPS = 128

_PLACEMENT_KEY = re.compile(r"(resources|trait)([^:]*):(.*)", re.DOTALL)
_SUFFIX = re.compile(r"[a-zA-Z0-9_-]{0,64}")


def resource_request(spec: SpecView) -> ResourceRequest:
    """Return what a spec asks of providers. Raise InvalidRequest if it is malformed."""
    required = spec.root_required
    if spec.pci_requests and any(map(_is_remote_managed_port, spec.pci_requests)):
        required |= {"COMPUTE_REMOTE_MANAGED_PORTS"}
    root_traits = Constraints(_each(required), spec.root_forbidden)
    return _resources(
        spec.flavor,
        spec.image,
        spec.is_bfv,
        spec.requested_resources,
        root_traits,
        spec.same_subtree,
    )


def _is_remote_managed_port(request: PciRequestView) -> bool:
    return not request.alias_name and any(("remote_managed", "True") in s for s in request.specs)


@dataclass
class _GroupDraft:
    """A request group that is still being collected from extra specs."""

    resources: dict[str, int] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    forbidden: set[str] = field(default_factory=set)

    def build(self, suffix: str) -> ResourceGroup:
        resources = tuple((name, n) for name, n in sorted(self.resources.items()) if n)
        return ResourceGroup(
            suffix, resources, Constraints(_each(self.required), frozenset(self.forbidden))
        )


@functools.lru_cache(maxsize=1024)
def _resources(
    flavor: FlavorView,
    image: ImageView | None,
    boots_from_volume: bool,
    requested: tuple[RequestGroupView, ...],
    root_traits: Constraints,
    same_subtree: tuple[tuple[str, ...], ...],
) -> ResourceRequest:
    drafts = _read_extra_specs(flavor)
    image_traits = dict(image.properties).get("traits_required") if image else None
    drafts[""].required.update(image_traits if isinstance(image_traits, tuple) else ())
    needs = requirements_of(flavor, image)
    drafts[""].required.update(needs.traits)
    drafts[""].resources.update(needs.resources)
    drafts[""].resources.update(_namespaces(flavor))

    # A class that is named anywhere, even as 0, replaces the flavor's own amount.
    named = {name for draft in drafts.values() for name in draft.resources}
    named.update(name for group in requested for name, _ in group.resources)
    named.update(["VCPU"] if "PCPU" in named else [])
    disk = (
        flavor.ephemeral_gb - (-flavor.swap // 1024) + (0 if boots_from_volume else flavor.root_gb)
    )
    for name, amount in (
        ("VCPU", flavor.vcpus),
        ("MEMORY_MB", flavor.memory_mb),
        ("DISK_GB", disk),
    ):
        if name not in named:
            drafts[""].resources[name] = amount

    groups = [draft.build(suffix) for suffix, draft in sorted(drafts.items())]
    groups += [_group_of(group, number) for number, group in enumerate(requested)]
    policy = dict(flavor.extra_specs).get("group_policy", "none")
    if policy not in ("none", "isolate"):
        raise InvalidRequest(
            f'The extra spec \'group_policy\' must be "none" or "isolate", not {policy[:64]!r}.'
        )
    request = ResourceRequest(
        tuple(d for d in groups if d.resources or d.traits or d.aggregates),
        isolate=policy == "isolate",
        same_subtree=tuple(map(frozenset, same_subtree)),
        root_traits=Constraints(
            _each(needs.root_traits.union(*root_traits.required)),
            root_traits.forbidden,
            tuple(needs.newer_traits),
        ),
    )
    _check(request)
    return request


def _read_extra_specs(flavor: FlavorView) -> defaultdict[str, _GroupDraft]:
    drafts: defaultdict[str, _GroupDraft] = defaultdict(_GroupDraft)
    for key, value in flavor.extra_specs:
        if not (match := _PLACEMENT_KEY.fullmatch(key)):
            continue
        kind, suffix, name = match.groups()
        if not _SUFFIX.fullmatch(suffix):
            raise InvalidRequest(
                f"The suffix of the extra spec {key[:100]!r} must be at most 64 letters, digits, "
                "hyphens and underscores."
            )
        if kind == "resources" and re.fullmatch(r"\s*[0-9]{1,10}\s*", value):
            drafts[suffix].resources[name] = int(value)
        elif kind == "trait" and value == "required":
            drafts[suffix].required.add(name)
        elif kind == "trait" and value == "forbidden":
            drafts[suffix].forbidden.add(name)
        else:
            expected = "a whole number" if kind == "resources" else '"required" or "forbidden"'
            raise InvalidRequest(f"The extra spec {key!r} must be {expected}, not {value[:64]!r}.")
    return drafts


def _namespaces(flavor: FlavorView) -> Counter[str]:
    """Count the namespaces of persistent memory that ``hw:pmem`` lists, by resource class."""
    labels = filter(None, map(str.strip, dict(flavor.extra_specs).get("hw:pmem", "").split(",")))
    return Counter(os_resource_classes.normalize_name(f"PMEM_NAMESPACE_{each}") for each in labels)


def _group_of(group: RequestGroupView, number: int) -> ResourceGroup:
    return ResourceGroup(
        group.requester_id or f"_requested{number}",
        tuple((name, amount) for name, amount in group.resources if amount),
        Constraints(_each(group.required_traits), frozenset(group.forbidden_traits)),
        Constraints(tuple(map(frozenset, group.aggregates)), frozenset(group.forbidden_aggregates)),
        group.in_tree,
    )


def _check(request: ResourceRequest) -> None:
    suffixes = {group.suffix for group in request.groups}
    try:
        if len(request.groups) > MAX_GROUPS:
            raise ValueError(f"It has more than {MAX_GROUPS} request groups.")
        if len(suffixes) < len(request.groups):
            raise ValueError("Two of its request groups have the same suffix.")
        if unknown := frozenset().union(*request.same_subtree) - suffixes:
            raise ValueError(f"same_subtree names {min(unknown)!r}, which is no request group.")
        if not (totals := request.totals()):
            raise ValueError("It asks for no resources.")
        for name, amount in totals.items():
            if amount > MAX_AMOUNT:
                raise ValueError(f"It asks for more than {MAX_AMOUNT} {name}.")
            check_resource_class(name)
        for constraints in (request.root_traits, *(group.traits for group in request.groups)):
            for trait in constraints.forbidden.union(*constraints.required):
                check_trait(trait)
    except ValueError as error:
        raise InvalidRequest(f"The request cannot be placed. {error}") from None


def _each(names: Iterable[str]) -> tuple[frozenset[str], ...]:
    """Return the ``required`` sets of a Constraints that needs every one of the names."""
    return tuple(frozenset([name]) for name in sorted(names))

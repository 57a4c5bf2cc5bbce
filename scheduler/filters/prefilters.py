"""The request filters that ``[scheduler]`` turns on. They apply to a forced request too."""

from collections.abc import Iterator

from ...providers import Hosts, Mask
from ...providers.host import AggregateInfo
from ...providers.index import masks
from ...providers.index.index import Profile
from ...providers.names import standard_traits
from ...providers.request.model import Constraints
from ...settings import Settings
from ..request.query import Query
from .aggregates import TENANT_KEY
from .base import Compound, Filter, Reason
from .host_state import look_up

_DEVICE_TRAITS = (
    ("hw_architecture", "HW_ARCH"),
    ("hw_emulation_architecture", "COMPUTE_ARCH"),
    ("hw_cdrom_bus", "COMPUTE_STORAGE_BUS"),
    ("hw_disk_bus", "COMPUTE_STORAGE_BUS"),
    ("hw_video_model", "COMPUTE_GRAPHICS_MODEL"),
    ("hw_vif_model", "COMPUTE_NET_VIF_MODEL"),
    ("hw_viommu_model", "COMPUTE_VIOMMU"),
)


def enabled_prefilters(settings: Settings) -> list[Filter]:
    options = settings.scheduler
    switches: tuple[tuple[bool, type[Filter]], ...] = (
        (options.limit_tenants_to_placement_aggregate, InTenantAggregate),
        (options.enable_isolated_aggregate_filtering, OutsideIsolatedAggregates),
        (options.query_placement_for_image_type_support, SupportsImageType),
        (options.image_metadata_prefilter, SupportsImageDevices),
    )
    return [kind(settings) for is_on, kind in switches if is_on]


class InTenantAggregate(Filter):
    """Hosts in the project's aggregates. By default, a project with none may use any host.

    Unlike in AggregateMultiTenancyIsolation, a metadata value is one id and not a list.
    """

    reason = Reason(
        "aggregate.not_tenants", f"the host is in no aggregate whose {TENANT_KEY} is the project"
    )
    reads = ("project_id",)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def is_own(aggregate: AggregateInfo) -> bool:
            items = aggregate.metadata.items()
            return any(key.startswith(TENANT_KEY) and id_ == query.project_id for key, id_ in items)

        def find(every: Hosts) -> Mask:
            own = {a.uuid for a in every.index.aggregates.values() if is_own(a)}
            anywhere = not (own or required)
            return every.where(lambda host: anywhere or not own.isdisjoint(host.aggregates))

        required = self.settings.scheduler.placement_aggregate_required_for_tenants
        return hosts.remembered((InTenantAggregate, query.project_id, required), find)


class OutsideIsolatedAggregates(Filter):
    """Hosts whose aggregates require no trait that the request does not also require."""

    reason = Reason(
        "aggregate.isolated",
        "the host is kept for requests that require its aggregate's traits (trait:NAME=required)",
    )

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        required = (any_of for group in query.resources.groups for any_of in group.traits.required)
        keys = frozenset(f"trait:{trait}" for any_of in required for trait in any_of)
        keys |= {f"trait:{trait.name}" for trait in query.resources.root_traits.newer}

        def is_closed(aggregate: AggregateInfo) -> bool:
            return any(
                key.startswith("trait:") and value == "required" and key not in keys
                for key, value in aggregate.metadata.items()
            )

        return hosts.where(
            lambda host: not any(map(is_closed, hosts.aggregates_of(host))), (type(self), keys)
        )


class SupportsImageType(Compound):
    """Nodes that have the trait for the image's disk format."""

    def parts(self, query: Query) -> Iterator[Filter]:
        if query.image and query.image.disk_format and not query.boots_from_volume:
            trait = f"COMPUTE_IMAGE_TYPE_{query.image.disk_format.upper()}"
            if trait in standard_traits():
                yield Supports("image.type", "disk_format", trait)


class SupportsImageDevices(Compound):
    """Nodes that have the traits for the image's architecture and device models.

    As in Nova, one value that has no trait turns this off for the whole image.
    """

    def parts(self, query: Query) -> Iterator[Filter]:
        has = dict(query.image.properties) if query.image else {}
        traits = {
            name: f"{prefix}_{has[name]}".replace("-", "_").upper()
            for name, prefix in _DEVICE_TRAITS
            if name in has
        }
        if standard_traits().issuperset(traits.values()):
            for name, trait in traits.items():
                kind = HasArchitecture if name == "hw_architecture" else Supports
                yield kind("image.device", name, trait)


class Supports(Filter):
    """Nodes that have one trait that the image needs."""

    def __init__(self, code: str, source: str, trait: str) -> None:
        self.trait, self.constraints = trait, Constraints((frozenset([trait]),))
        self.reason = Reason(code, f"the node lacks {trait}, which the image's {source} needs")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.root_meets(hosts, self.constraints)


class HasArchitecture(Supports):
    """Nodes with the architecture's trait, or with its CPU and no such trait, as before 2025.1."""

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def has_cpu(host: Profile) -> bool:
            return f"HW_ARCH_{look_up(host.hypervisor.cpu_info, ('arch',))}".upper() == self.trait

        def find(every: Hosts) -> Mask:
            known = frozenset(trait for trait in standard_traits() if trait.startswith("HW_ARCH_"))
            return masks.root_meets(every, Constraints(forbidden=known)) & every.where(has_cpu)

        return super().passes(hosts, query) | hosts.remembered((HasArchitecture, self.trait), find)

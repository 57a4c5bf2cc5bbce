"""How hosts are chosen."""

import json
import math
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from .base import CommaList, Count, PositiveCount, Repeatable, Section


def _ratios(items: tuple[str, ...]) -> list[tuple[str, float]]:
    """Read a list of NAME=RATIO."""
    try:
        pairs = [(name, float(ratio)) for name, _, ratio in (i.partition("=") for i in items)]
        if all(name and math.isfinite(ratio) for name, ratio in pairs):
            return pairs
    except ValueError:
        pass
    raise ValueError("must be NAME=RATIO, with commas between")


_Ratios = Annotated[CommaList, AfterValidator(lambda items: items if _ratios(items) else ())]


class SchedulerSettings(Section):
    """What the scheduler returns, and the prefilters that narrow a request."""

    max_attempts: PositiveCount = Field(
        default=3, description="Hosts that a build may try: the one selected, and its alternates."
    )
    discover_hosts_in_cells_interval: float = Field(
        default=-1.0,
        description="Seconds between the bridge's runs of `nova-manage cell_v2 discover_hosts`. "
        "0 means 60, and a negative number turns them off.",
    )
    limit_tenants_to_placement_aggregate: bool = Field(
        default=False,
        description="Keep a project to the aggregates that name it in `filter_tenant_id`.",
    )
    placement_aggregate_required_for_tenants: bool = Field(
        default=False, description="With that, refuse a project that no aggregate names."
    )
    enable_isolated_aggregate_filtering: bool = Field(
        default=False,
        description="Keep an aggregate with `trait:X=required` for requests that require X.",
    )
    query_placement_for_image_type_support: bool = Field(
        default=False, description="Require the trait for the image's disk format."
    )
    image_metadata_prefilter: bool = Field(
        default=False, description="Require the traits for the image's buses and device models."
    )
    query_placement_for_routed_network_aggregates: bool = Field(
        default=False, description="Ask Neutron which hosts reach a request's routed networks."
    )


class FilterSchedulerSettings(Section):
    """Which hosts are acceptable, and which of those is best."""

    enabled_filters: CommaList = Field(
        default=(
            "ComputeFilter",
            "ComputeCapabilitiesFilter",
            "ImagePropertiesFilter",
            "ServerGroupAntiAffinityFilter",
            "ServerGroupAffinityFilter",
            "NUMATopologyFilter",
        ),
        description="The filters that a host must pass, in order. Nova's default lacks the last.",
    )
    max_instances_per_host: PositiveCount = Field(
        default=50, description="The limit of NumInstancesFilter."
    )
    max_io_ops_per_host: Count = Field(default=8, description="The limit of IoOpsFilter.")
    isolated_hosts: CommaList = Field(default=(), description="The hosts of IsolatedHostsFilter.")
    isolated_images: CommaList = Field(
        default=(), description="The ids of the images that run only on those hosts."
    )
    restrict_isolated_hosts_to_isolated_images: bool = Field(
        default=True, description="Those hosts run no other image."
    )
    image_properties_default_architecture: str | None = Field(
        default=None,
        pattern=r"^[a-z0-9_]{1,32}$",
        description="The architecture of an image that names none.",
    )
    aggregate_image_properties_isolation_namespace: str | None = Field(
        default=None,
        description="AggregateImagePropertiesIsolation reads only the keys that start with this.",
    )
    aggregate_image_properties_isolation_separator: str = Field(
        default=".", description="What follows that namespace in a key."
    )
    pci_in_placement: bool = Field(
        default=False, description="A PCI alias's `resource_class` and `traits` select its pool."
    )

    weight_classes: CommaList = Field(
        default=("nova.scheduler.weights.all_weighers",),
        description="The weighers that rank the hosts.",
    )
    ram_weight_multiplier: float = Field(
        default=1.0,
        description="How much free memory counts. Positive spreads, and negative packs.",
    )
    cpu_weight_multiplier: float = Field(default=1.0, description="The same for free CPUs.")
    disk_weight_multiplier: float = Field(default=1.0, description="The same for free disk.")
    io_ops_weight_multiplier: float = Field(
        default=-1.0, description="Negative avoids hosts with builds and moves under way."
    )
    num_instances_weight_multiplier: float = Field(
        default=0.0, description="Positive prefers hosts with more servers."
    )
    fragmentation_weight_multiplier: float = Field(
        default=1.0, description="How much `FragmentationWeigher` counts, if it is enabled."
    )
    build_failure_weight_multiplier: float = Field(
        default=1000000.0, description="Positive avoids hosts whose last builds failed."
    )
    hypervisor_version_weight_multiplier: float = Field(
        default=1.0, description="Positive prefers newer hypervisors."
    )
    pci_weight_multiplier: float = Field(
        default=1.0, ge=0, description="How much to prefer hosts with fewer free PCI devices."
    )
    soft_affinity_weight_multiplier: float = Field(
        default=1.0, ge=0, description="How much a soft-affinity group counts."
    )
    soft_anti_affinity_weight_multiplier: float = Field(
        default=1.0, ge=0, description="How much a soft-anti-affinity group counts."
    )
    cross_cell_move_weight_multiplier: float = Field(
        default=1000000.0, description="Positive keeps a move in its cell when it may leave."
    )
    image_props_weight_multiplier: float = Field(
        default=0.0, description="Positive prefers hosts whose servers have similar images."
    )
    image_props_weight_setting: _Ratios = Field(
        default=(), description="The properties that count, as `os_type=2`. Unset, each counts 1."
    )
    host_subset_size: PositiveCount = Field(
        default=1, description="The host is drawn at random from this many of the best."
    )

    @property
    def image_props_ratios(self) -> list[tuple[str, float]]:
        return _ratios(self.image_props_weight_setting)


class MetricsSettings(Section):
    """How the metrics that nova-compute reports are weighed."""

    weight_setting: _Ratios = Field(
        default=(), description="The metrics that count, with their ratios, as `cpu.percent=-1`."
    )
    weight_multiplier: float = Field(default=1.0, description="How much their sum counts.")
    weight_of_unavailable: float = Field(
        default=-10000.0, description="The sum of a host that lacks one of them."
    )

    @property
    def ratios(self) -> list[tuple[str, float]]:
        return _ratios(self.weight_setting)


class ComputeSettings(Section):
    """A host's CPUs and providers. The scheduler reads only the first option."""

    packing_host_numa_cells_allocation_strategy: bool = Field(
        default=False,
        description="A guest takes the fullest NUMA cells that fit, not the emptiest.",
    )
    cpu_dedicated_set: str | None = Field(
        default=None, description="The CPUs that the libvirt driver pins, such as `4-12,^8,15`."
    )
    cpu_shared_set: str | None = Field(
        default=None,
        description="The CPUs on which it runs unpinned guests. If neither is set, they are all.",
    )
    provider_config_location: Path = Field(
        default=Path("/etc/nova/provider_config"),
        description="A folder of Nova's `provider.yaml` files, which add inventories and traits.",
    )


class WorkaroundsSettings(Section):
    """Nova's allowances for older hosts."""

    disable_fallback_pcpu_query: bool = Field(
        default=False, description="A pinned guest never claims VCPU on a host without PCPU for it."
    )


_PciId = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{4}$")]


class PciAlias(BaseModel):
    """One kind of device. Aliases with the same name are alternatives."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=256)
    vendor_id: _PciId | None = None
    product_id: _PciId | None = None
    device_type: Literal["type-PCI", "type-PF", "type-VF"] | None = None
    live_migratable: bool | None = None
    resource_class: str | None = None
    traits: str | None = None
    numa_policy: Literal["required", "legacy", "preferred", "socket"] | None = None
    capability_type: Literal["pci"] | None = None  # accepted, but it selects nothing


def _read_aliases(value: object) -> object:
    if isinstance(value, str):  # the file's lines, joined with commas
        try:
            value = json.loads("[" + re.sub(r"^[\s,]+|[\s,]+$", "", value) + "]")
        except (ValueError, RecursionError):
            raise ValueError("must be one JSON object on each line") from None
    return tuple(map(_read_alias, value)) if isinstance(value, list | tuple) else value


def _read_alias(fields: object) -> PciAlias:
    try:
        alias = PciAlias.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(map(str, problem["loc"][:1]))[:64]
        raise ValueError(f"has a mistake in {key or 'its JSON'} ({problem['msg']})") from None
    if not (alias.resource_class or (alias.vendor_id and alias.product_id)):
        raise ValueError("must have vendor_id and product_id, or resource_class")
    return alias


class PciSettings(Section):
    """The devices that flavors ask for by name."""

    alias: Annotated[tuple[PciAlias, ...], BeforeValidator(_read_aliases), Repeatable] = Field(
        default=(),
        description="A name for `pci_passthrough:alias`, as JSON. Give one line for each.",
    )

    @property
    def live_migratable_aliases(self) -> frozenset[str]:
        """The names that stand only for devices which can be live-migrated."""
        fixed = {alias.name for alias in self.alias if not alias.live_migratable}
        return frozenset(alias.name for alias in self.alias) - fixed

"""How hosts are chosen."""

from pydantic import Field

from .section import CommaList, PositiveCount, Section


class SchedulerSettings(Section):
    """What the scheduler returns."""

    max_attempts: PositiveCount = Field(
        default=3, description="Hosts that a build may try: the one selected, and its alternates."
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
        ),
        description="The filters that a host must pass, in order.",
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
    host_subset_size: PositiveCount = Field(
        default=1, description="The host is drawn at random from this many of the best."
    )


class PciSettings(Section):
    """The devices that flavors ask for by name."""

"""The options that shape decisions, which are all that a twin takes from a real cloud's files."""

# None of these holds an address, a login or a path. Ratios and reserves are left out, as a fleet
# file has each host's own.
_WHOLE_SECTIONS = ("scheduler", "filter_scheduler", "metrics", "pci", "workarounds")
_OF_DEFAULT = ("allow_resize_to_same_host", "default_availability_zone", "default_schedule_zone")
_OF_COMPUTE = "packing_host_numa_cells_allocation_strategy"  # the others describe one host
_ACTS_ON_NOVA = ("scheduler", "discover_hosts_in_cells_interval")


def shapes_decisions(section: str, option: str) -> bool:
    """Say whether ``--scheduling-config`` takes an option."""
    if section == "default":
        return option in _OF_DEFAULT
    if section == "compute":
        return option == _OF_COMPUTE
    return section in _WHOLE_SECTIONS and (section, option) != _ACTS_ON_NOVA

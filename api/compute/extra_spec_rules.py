"""The extra specs that may be set, and the values that each takes."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, get_args

from oslo_utils.strutils import is_valid_boolstr

from ...objects.errors import InvalidRequest
from ...objects.image_properties import SoundModel
from ...providers.names import check_resource_class, check_trait
from ...providers.numa.devices import DevicePolicy
from ...providers.provider import MAX_AMOUNT
from ...text import did_you_mean, quoted


class _Values(NamedTuple):
    """The values that an extra spec takes."""

    described: str
    allows: Callable[[str], object]


def _one_of(*words: str) -> _Values:
    return _Values(f"one of {', '.join(words)}", words.__contains__)


def _like(described: str, pattern: str) -> _Values:
    return _Values(described, re.compile(pattern, re.ASCII).fullmatch)


def _number(least: int | None = None, most: int | None = None) -> _Values:
    def allows(text: str) -> bool:
        if not re.fullmatch(r"\s*[-+]?[0-9]+\s*", text):
            return False
        return (least is None or least <= int(text)) and (most is None or int(text) <= most)

    bounds = [f" {word} {n}" for word, n in (("from", least), ("to", most)) if n is not None]
    return _Values(f"a whole number{''.join(bounds)}", allows)


def _each(values: _Values, prefix: str, names: str) -> dict[str, _Values]:
    return {f"{prefix}{name}": values for name in names.split()}


_ANY = _Values("any text", lambda _: True)
_FLAG = _Values("true or false", lambda text: is_valid_boolstr(text.strip()))
_CPUS = _like("a list of CPUs, such as 0-3,^2", r"\^?\d+(-\d+)?(,\^?\d+(-\d+)?)*")
_SHARED = ("cpu", "memory", "disk_io", "vif")  # what a VMware host divides among its guests

# A key that ends in ".N" stands for one with any number there.
_RULES: Mapping[str, _Values] = {
    "group_policy": _one_of("isolate", "none"),
    "hide_hypervisor_id": _FLAG,
    "accel:device_profile": _ANY,
    **_each(
        _FLAG,
        "hw:",
        """boot_menu cpu_realtime ephemeral_encryption hide_hypervisor_id locked_memory
        mem_encryption pmu vif_multiqueue_enabled virtio_packed_ring""",
    ),
    **_each(
        _number(1),
        "hw:",
        """cpu_sockets cpu_cores cpu_threads cpu_max_sockets cpu_max_cores cpu_max_threads
        maxphysaddr_bits numa_nodes numa_mem.N""",
    ),
    **_each(_CPUS, "hw:", "cpu_dedicated_mask cpu_realtime_mask numa_cpus.N"),
    "hw:cpu_policy": _one_of("dedicated", "shared", "mixed"),
    "hw:cpu_thread_policy": _one_of("prefer", "isolate", "require"),
    "hw:emulator_threads_policy": _one_of("isolate", "share"),
    "hw:ephemeral_encryption_format": _one_of("plain", "luks", "luksv2"),
    "hw:maxphysaddr_mode": _one_of("passthrough", "emulate"),
    "hw:mem_encryption_model": _one_of("amd-sev", "amd-sev-es", "amd-sev-snp", "intel-tdx"),
    "hw:mem_page_size": _like(
        "small, large, any, or a size such as 2048 or 1GB",
        r"small|large|any|\d+([kKMGT]i?)?(b|bit|B)?",
    ),
    "hw:pci_numa_affinity_policy": _one_of(*get_args(DevicePolicy)),
    "hw:pmem": _like("labels, with commas between", r"\w+(,\w+)*,?"),
    "hw:redirected_usb_ports": _number(0, 15),
    "hw:serial_port_count": _number(0),
    "hw:sound_model": _one_of(*get_args(SoundModel)),
    "hw:tpm_model": _one_of("tpm-tis", "tpm-crb"),
    "hw:tpm_secret_security": _one_of("user", "host", "deployment"),
    "hw:tpm_version": _one_of("1.2", "2.0"),
    "hw:usb_model": _one_of("none", "nec-xhci", "qemu-xhci"),
    "hw:viommu_model": _one_of("intel", "smmuv3", "virtio", "auto"),
    "hw:watchdog_action": _one_of("none", "pause", "poweroff", "reset", "disabled"),
    "hw_rng:allowed": _FLAG,
    **_each(_number(0), "hw_rng:", "rate_bytes rate_period"),
    "hw_video:ram_max_mb": _number(0),
    "os:secure_boot": _one_of("disabled", "required"),
    "pci_passthrough:alias": _like("NAME:COUNT, with commas between", r"[^:]+:\d+(\s*,[^:]+:\d+)*"),
    "quota:cpu_quota": _number(),
    **_each(
        _number(0),
        "quota:",
        """cpu_shares cpu_period disk_read_bytes_sec disk_read_iops_sec disk_write_bytes_sec
        disk_write_iops_sec disk_total_bytes_sec disk_total_iops_sec vif_inbound_average
        vif_inbound_peak vif_inbound_burst vif_outbound_average vif_outbound_peak
        vif_outbound_burst""",
    ),
    **{f"quota:{each}_limit": _number(0) for each in _SHARED},
    **{f"quota:{each}_reservation": _number() for each in _SHARED},
    **{f"quota:{each}_shares_share": _number(0) for each in _SHARED},
    **{f"quota:{e}_shares_level": _one_of("custom", "high", "normal", "low") for e in _SHARED},
    **_each(_ANY, "vmware:", "hw_version storage_policy"),
    **_each(
        _ANY,
        "capabilities:",
        """aggregates cell_uuid cpu_allocation_ratio current_workload disk_allocation_ratio
        disk_available_least disk_mb_used failed_builds free_disk_gb free_disk_mb free_ram_mb host
        host_ip hypervisor_hostname hypervisor_type hypervisor_version id local_gb local_gb_used
        mapped memory_mb memory_mb_used num_instances num_io_ops ram_allocation_ratio running_vms
        service_id total_usable_disk_gb total_usable_ram_mb updated uuid vcpus vcpus_total
        vcpus_used""",
    ),
    # Ironic's usual capabilities. Nova's filter tests them too, though its API refuses them.
    **_each(
        _ANY,
        "capabilities:",
        """boot_mode boot_option cpu_aes cpu_arch cpu_hugepages cpu_hugepages_1g cpu_txt cpu_vt
        disk_label iscsi_boot node profile secure_boot trusted_boot""",
    ),
}
_NAMESPACES = (
    "aggregate_instance_extra_specs:",
    *{k.split(":")[0] + ":" for k in _RULES if ":" in k},
)
# These take any value, and go on with a name or a path of the operator's.
_OPEN_KEY = re.compile(
    r"aggregate_instance_extra_specs:.+|capabilities:(cpu_info|instances|limits|metrics|nodename"
    r"|numa_topology|pci_device_pools|pci_stats|stats|supported_hv_specs|supported_instances)"
    r"(:\w+)*"
)
_PLACEMENT_KEY = re.compile(r"(resources|trait)[a-zA-Z0-9_-]{0,64}:(.*)")


def check_extra_spec(key: str, value: str, *, is_strict: bool) -> None:
    """Refuse a trait or resource spec that would make every build of the flavor fail.

    If ``is_strict``, also refuse an unknown key in one of Nova's namespaces, and any wrong value.
    """
    try:
        values = _of_placement(key) or (_of_nova(key) if is_strict else _ANY)
        if not values.allows(value):
            raise ValueError(f"Its value must be {values.described}, not {quoted(value)}.")
    except ValueError as error:
        raise InvalidRequest(f'The extra spec "{key}" is invalid. {error}') from None


def _of_placement(key: str) -> _Values | None:
    if not (match := _PLACEMENT_KEY.fullmatch(key)):
        return None
    if match[1] == "trait":
        check_trait(match[2])
        return _one_of("required", "forbidden")
    check_resource_class(match[2])
    return _number(0, MAX_AMOUNT)


def _of_nova(key: str) -> _Values:
    if not key.endswith(".N") and (values := _RULES.get(re.sub(r"\.[0-9]+$", ".N", key))):
        return values
    if key.startswith(_NAMESPACES) and not _OPEN_KEY.fullmatch(key):
        raise ValueError(
            f"Its namespace has no such key.{did_you_mean(key, _RULES)} To set it all the same, "
            "use microversion 2.85."
        )
    return _ANY

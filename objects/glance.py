"""Reading Glance's free-form image properties, under their present and their former names."""

import json
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from oslo_utils.strutils import bool_from_string

from .base import NAME
from .coercion import as_dict, as_list, build
from .errors import InvalidRequest
from .fields import MAX_ITEMS, quote
from .image_properties import ImageMetaProps

WHERE = "image.properties"
MAX_NUMA_NODES = 128
_CONSTRAINING = ("hw_", "img_hv_", "os_secure_boot", "traits_")

FORMER_NAMES: Mapping[str, str] = {
    "architecture": "hw_architecture",
    "auto_disk_config": "hw_auto_disk_config",
    "bdm_v2": "img_bdm_v2",
    "bittorrent": "img_bittorrent",
    "block_device_mapping": "img_block_device_mapping",
    "cache_in_nova": "img_cache_in_nova",
    "hypervisor_type": "img_hv_type",
    "hypervisor_version_requires": "img_hv_requested_version",
    "ipxe_boot": "hw_ipxe_boot",
    "mappings": "img_mappings",
    "owner_id": "img_owner_id",
    "root_device_name": "img_root_device_name",
    "vm_mode": "hw_vm_mode",
    "vmware_disktype": "hw_disk_type",
    "vmware_image_version": "img_version",
    "vmware_linked_clone": "img_linked_clone",
    "vmware_ostype": "os_distro",
    "xenapi_device_id": "hw_device_id",
    "xenapi_image_compression_level": "img_compression_level",
    "xenapi_skip_agent_inject_files_at_boot": "os_skip_agent_inject_files_at_boot",
    "xenapi_skip_agent_inject_ssh": "os_skip_agent_inject_ssh",
    "xenapi_use_agent": "img_use_agent",
}

_ARCHITECTURES = {
    **dict.fromkeys(("i386", "i486", "i586", "x86_32", "x86_32p"), "i686"),
    "amd64": "x86_64",
}

# These properties ignore letter case, and some of their values have other spellings.
SPELLINGS: Mapping[str, Mapping[str, str]] = {
    "hw_architecture": _ARCHITECTURES,
    "hw_emulation_architecture": _ARCHITECTURES,
    "hw_scsi_model": {"lsilogicsas": "lsisas1068", "paravirtual": "vmpvscsi"},
    "hw_vif_model": {
        "virtuale1000": "e1000",
        "virtuale1000e": "e1000e",
        "virtualpcnet32": "pcnet",
        "virtualsriovethernetcard": "sriov",
        "virtualvmxnet": "vmxnet",
        "virtualvmxnet3": "vmxnet3",
    },
    "hw_vm_mode": {"pv": "xen", "hv": "hvm", "baremetal": "hvm"},
    "img_hv_type": {"xapi": "xen"},
    "os_type": {},
}


def read_properties(source: object) -> ImageMetaProps:
    """Return the properties that Nova knows. A present name wins over a former one."""
    if isinstance(source, ImageMetaProps) or NAME in (given := as_dict(source, WHERE)):
        return build(ImageMetaProps, source, WHERE)
    values = {name: given[former] for former, name in FORMER_NAMES.items() if former in given}
    if adapter := given.get("vmware_adaptertype"):
        scsi = {"hw_disk_bus": "scsi", "hw_scsi_model": adapter}
        values |= {"hw_disk_bus": "ide"} if adapter == "ide" else scsi
    values |= {name: value for name, value in given.items() if name in ImageMetaProps.kinds}
    values = {name: _normalise(name, value) for name, value in values.items() if value is not None}

    if memory := _per_node(given, "hw_numa_mem"):
        values["hw_numa_mem"] = memory
    if cpus := _per_node(given, "hw_numa_cpus"):
        values["hw_numa_cpus"] = [cpu_set(text, f"{WHERE}.hw_numa_cpus") for text in cpus]
    if traits := [
        name.removeprefix("trait:")
        for name, value in given.items()
        if str(name).startswith("trait:") and value == "required"
    ]:
        listed = as_list(values.get("traits_required"), f"{WHERE}.traits_required")
        values["traits_required"] = listed + [trait for trait in traits if trait not in listed]
    return build(ImageMetaProps, values, WHERE)


def without_unreadable(properties: dict[str, Any]) -> dict[str, Any]:
    """Drop the properties whose values cannot be read, unless they could constrain scheduling.

    Old releases let any text be a value, and in a move they send each one cut to 255 characters.
    """

    def must_keep(name: str, value: Any) -> bool:
        present = FORMER_NAMES.get(name, name)
        if present not in ImageMetaProps.kinds or present.startswith(_CONSTRAINING):
            return True
        try:
            read_properties({name: value})
        except InvalidRequest:
            return False
        return True

    return {name: value for name, value in properties.items() if must_keep(name, value)}


def _normalise(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if name in SPELLINGS:
        return SPELLINGS[name].get(value.lower(), value.lower())
    if ImageMetaProps.kinds[name].label == "boolean":
        return bool_from_string(value)
    if name in ("img_mappings", "img_block_device_mapping"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise InvalidRequest(f"{WHERE}.{name}: expected a list, or its JSON.") from None
    # Glance spells these lists one item to a property; a bare string under the name means nothing.
    return None if name in ("hw_numa_cpus", "hw_numa_mem", "traits_required") else value


def _per_node(given: Mapping[str, Any], name: str) -> list[Any]:
    """Return the values of ``name.0``, ``name.1`` and so on, up to the first that is missing."""
    keys = (f"{name}.{node}" for node in range(MAX_NUMA_NODES))
    return [given[key] for key in takewhile(given.__contains__, keys)]


def cpu_set(text: object, where: str) -> set[int]:
    """Read a list of CPUs such as ``0-3,^2,8``."""
    included: set[int] = set()
    excluded: set[int] = set()
    budget = MAX_ITEMS
    for part in filter(None, str(text).replace(" ", "").split(",")):
        match = re.fullmatch(r"(\^?)([0-9]{1,4})(?:-([0-9]{1,4}))?", part)
        cpus = range(int(match[2]), int(match[3] or match[2]) + 1) if match else range(0)
        budget -= len(cpus)
        if not match or not cpus or budget < 0:
            raise InvalidRequest(f"{where}: {quote(text)} is not a list of CPUs, such as 0-3,^2.")
        (excluded if match[1] else included).update(cpus)
    return included - excluded

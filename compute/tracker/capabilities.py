"""The traits that stand for a driver's capabilities, under Nova's names for both."""

from collections.abc import Mapping
from types import MappingProxyType

_IMAGE_TYPES = ("aki", "ami", "ari", "iso", "ploop", "qcow2", "raw", "vdi", "vhd", "vhdx", "vmdk")
_NAMED_ALIKE = (
    *("accelerators", "device_tagging", "mem_backing_file", "remote_managed_ports"),
    *("socket_pci_numa_affinity", "trusted_certs"),
    *("address_space_emulated", "address_space_passthrough"),
    *("ephemeral_encryption", "ephemeral_encryption_luks", "ephemeral_encryption_plain"),
    *(f"image_type_{kind}" for kind in _IMAGE_TYPES),
)

TRAITS: Mapping[str, str] = MappingProxyType(
    {f"supports_{name}": f"COMPUTE_{name.upper()}" for name in _NAMED_ALIKE}
    | {
        "supports_attach_interface": "COMPUTE_NET_ATTACH_INTERFACE",
        "supports_bfv_rescue": "COMPUTE_RESCUE_BFV",
        "supports_extend_volume": "COMPUTE_VOLUME_EXTEND",
        "supports_migrate_to_same_host": "COMPUTE_SAME_HOST_COLD_MIGRATE",
        "supports_multiattach": "COMPUTE_VOLUME_MULTI_ATTACH",
        "supports_secure_boot": "COMPUTE_SECURITY_UEFI_SECURE_BOOT",
        "supports_stateless_firmware": "COMPUTE_SECURITY_STATELESS_FIRMWARE",
        "supports_tagged_attach_interface": "COMPUTE_NET_ATTACH_INTERFACE_WITH_TAG",
        "supports_tagged_attach_volume": "COMPUTE_VOLUME_ATTACH_WITH_TAG",
        "supports_virtio_fs": "COMPUTE_STORAGE_VIRTIO_FS",
    }
)


def capability_traits(capabilities: Mapping[str, bool]) -> set[str]:
    """Some capabilities, such as supports_evacuate, have no trait."""
    return {TRAITS[name] for name, able in capabilities.items() if able and name in TRAITS}

"""Every image property that Nova knows, with the version that added it."""

from typing import Any, Literal, TypeAlias

from .base import NovaObject, Version, field, register
from .fields import Uuid
from .pci import PciNumaPolicy

Architecture: TypeAlias = Literal[
    "alpha", "armv6", "armv7l", "armv7b", "aarch64", "cris", "i686", "ia64", "lm32", "m68k",
    "microblaze", "microblazeel", "mips", "mipsel", "mips64", "mips64el", "openrisc", "parisc",
    "parisc64", "ppc", "ppcle", "ppc64", "ppc64le", "ppcemb", "s390", "s390x", "sh4", "sh4eb",
    "sparc", "sparc64", "unicore32", "x86_64", "xtensa", "xtensaeb",
]  # fmt: skip
DiskBus: TypeAlias = Literal["fdc", "ide", "sata", "scsi", "usb", "virtio", "xen", "lxc", "uml"]
MemoryEncryptionModel: TypeAlias = Literal["amd-sev", "amd-sev-es", "amd-sev-snp", "intel-tdx"]
ScsiModel: TypeAlias = Literal[
    "buslogic", "ibmvscsi", "lsilogic", "lsisas1068", "lsisas1078", "virtio-scsi", "vmpvscsi",
]  # fmt: skip
VideoModel: TypeAlias = Literal[
    "cirrus", "qxl", "vga", "vmvga", "xen", "virtio", "gop", "none", "bochs",
]  # fmt: skip
VifModel: TypeAlias = Literal[
    "virtio", "ne2k_pci", "pcnet", "rtl8139", "e1000", "e1000e", "netfront", "spapr-vlan",
    "lan9118", "sriov", "vmxnet", "vmxnet3", "igb",
]  # fmt: skip
SoundModel: TypeAlias = Literal["sb16", "es1370", "pcspk", "ac97", "ich6", "ich9", "usb", "virtio"]
HypervisorType: TypeAlias = Literal[
    "baremetal", "bhyve", "docker", "fake", "hyperv", "ironic", "kqemu", "kvm", "lxc", "lxd",
    "openvz", "parallels", "phyp", "qemu", "test", "uml", "vbox", "vz", "vmware", "xen", "zvm",
    "prsm",
]  # fmt: skip
SignatureKeyType: TypeAlias = Literal[
    "DSA", "ECC_SECP384R1", "ECC_SECP521R1", "ECC_SECT409K1", "ECC_SECT409R1", "ECC_SECT571K1",
    "ECC_SECT571R1", "RSA-PSS",
]  # fmt: skip


@register
class ImageMetaProps(NovaObject):
    """What an image needs from its host and its virtual hardware."""

    VERSION = "1.44"
    NEW_VALUES = (
        ("hw_disk_bus", "lxc", "1.6"),
        ("hw_disk_bus", "uml", "1.6"),
        ("img_hv_type", "lxd", "1.8"),
        ("hw_vif_model", "lan9118", "1.17"),
        ("hw_video_model", "gop", "1.22"),
        ("hw_video_model", "virtio", "1.22"),
        ("hw_video_model", "none", "1.22"),
        ("hw_cpu_policy", "mixed", "1.26"),
        ("hw_pci_numa_affinity_policy", "socket", "1.28"),
        ("hw_video_model", "bochs", "1.30"),
        ("hw_vif_model", "igb", "1.39"),
        ("hw_mem_encryption_model", "amd-sev-snp", "1.43"),
        ("hw_mem_encryption_model", "intel-tdx", "1.44"),
    )

    hw_architecture: Architecture
    hw_auto_disk_config: str
    hw_boot_menu: bool
    hw_cdrom_bus: DiskBus
    hw_cpu_cores: int
    hw_cpu_max_cores: int
    hw_cpu_max_sockets: int
    hw_cpu_max_threads: int
    hw_cpu_policy: Literal["dedicated", "shared", "mixed"]
    hw_cpu_sockets: int
    hw_cpu_threads: int
    hw_device_id: int
    hw_disk_bus: DiskBus
    hw_disk_type: str
    hw_floppy_bus: DiskBus
    hw_ipxe_boot: bool
    hw_machine_type: str
    hw_mem_page_size: str
    hw_numa_cpus: list[set[int]]
    hw_numa_mem: list[int]
    hw_numa_nodes: int
    hw_qemu_guest_agent: bool
    hw_rng_model: Literal["virtio"]
    hw_scsi_model: ScsiModel
    hw_serial_port_count: int
    hw_video_model: VideoModel
    hw_video_ram: int
    hw_vif_model: VifModel
    hw_vm_mode: Literal["hvm", "xen", "uml", "exe"]
    hw_watchdog_action: Literal["none", "pause", "poweroff", "reset", "disabled"]
    img_bdm_v2: bool
    img_bittorrent: bool
    img_block_device_mapping: list[dict[str, str | None]]
    img_cache_in_nova: bool
    img_compression_level: int
    img_linked_clone: bool
    img_mappings: list[dict[str, str | None]]
    img_owner_id: str
    img_root_device_name: str
    img_use_agent: bool
    img_version: int
    os_command_line: str
    os_distro: str
    os_skip_agent_inject_files_at_boot: bool
    os_skip_agent_inject_ssh: bool
    os_type: Literal["linux", "windows"]
    os_require_quiesce: bool = field(since="1.1")
    img_hv_requested_version: str = field(since="1.2")
    img_hv_type: HypervisorType = field(since="1.2")
    hw_vif_multiqueue_enabled: bool = field(since="1.4")
    os_admin_user: str = field(since="1.5")
    img_config_drive: Literal["optional", "mandatory"] = field(since="1.7")
    hw_cpu_thread_policy: Literal["prefer", "isolate", "require"] = field(since="1.9")
    hw_cpu_realtime_mask: str = field(since="1.10")
    hw_firmware_type: Literal["uefi", "bios"] = field(since="1.11")
    img_signature: str = field(since="1.12")
    img_signature_certificate_uuid: Uuid = field(since="1.12")
    img_signature_hash_method: Literal["SHA-224", "SHA-256", "SHA-384", "SHA-512"] = field(
        since="1.12"
    )
    img_signature_key_type: SignatureKeyType = field(since="1.12")
    os_secure_boot: Literal["required", "disabled", "optional"] = field(since="1.13")
    hw_pointer_model: Literal["usbtablet"] = field(since="1.14")
    hw_rescue_bus: DiskBus = field(since="1.15")
    hw_rescue_device: Literal["cdrom", "disk", "floppy", "fs", "lun"] = field(since="1.15")
    img_hide_hypervisor_id: bool = field(since="1.19")
    traits_required: list[str] = field(since="1.20")
    hw_time_hpet: bool = field(since="1.21")
    hw_pmu: bool = field(since="1.23")
    hw_mem_encryption: bool = field(since="1.24")
    hw_pci_numa_affinity_policy: PciNumaPolicy = field(since="1.25")
    hw_tpm_model: Literal["tpm-tis", "tpm-crb"] = field(since="1.27")
    hw_tpm_version: Literal["1.2", "2.0"] = field(since="1.27")
    hw_input_bus: Literal["usb", "virtio"] = field(since="1.29")
    hw_emulation_architecture: Architecture = field(since="1.31")
    hw_ephemeral_encryption: bool = field(since="1.32")
    hw_ephemeral_encryption_format: Literal["plain", "luks", "luksv2"] = field(since="1.32")
    hw_locked_memory: bool = field(since="1.33")
    hw_viommu_model: Literal["intel", "smmuv3", "virtio", "auto"] = field(since="1.34")
    hw_virtio_packed_ring: bool = field(since="1.35")
    hw_maxphysaddr_bits: int = field(since="1.36")
    hw_maxphysaddr_mode: Literal["passthrough", "emulate"] = field(since="1.36")
    hw_ephemeral_encryption_secret_uuid: Uuid = field(since="1.37")
    hw_firmware_stateless: bool = field(since="1.38")
    hw_sound_model: SoundModel = field(since="1.40")
    hw_redirected_usb_ports: int = field(since="1.41")
    hw_usb_model: Literal["none", "nec-xhci", "qemu-xhci"] = field(since="1.41")
    hw_mem_encryption_model: MemoryEncryptionModel = field(since="1.42")

    @classmethod
    def downgrade(cls, data: dict[str, Any], target: Version) -> None:
        # An older release disables the watchdog by leaving the property out.
        if target < (1, 16) and data.get("hw_watchdog_action") == "disabled":
            del data["hw_watchdog_action"]
        super().downgrade(data, target)

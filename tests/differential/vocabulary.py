"""What the random cases are made of."""

import json

from kilonova.scheduler.plugins import WEIGHERS

CELLS = ("00000000-0000-4000-8000-0000000000c1", "00000000-0000-4000-8000-0000000000c2")
IMAGES = ("00000000-0000-4000-8000-0000000000a1", "00000000-0000-4000-8000-0000000000a2")
PROJECTS = ("red", "blue", "green")
GUEST_KINDS = (("x86_64", "kvm", "hvm"), ("aarch64", "qemu", "hvm"), ("x86_64", "lxc", "exe"))

TRAITS = """
    HW_CPU_X86_AVX2 CUSTOM_LICENSED CUSTOM_QUIET COMPUTE_IMAGE_TYPE_QCOW2 COMPUTE_IMAGE_TYPE_RAW
    COMPUTE_SECURITY_UEFI_SECURE_BOOT COMPUTE_SECURITY_STATELESS_FIRMWARE COMPUTE_SECURITY_TPM_1_2
    COMPUTE_SECURITY_TPM_2_0 COMPUTE_SECURITY_TPM_TIS COMPUTE_SECURITY_TPM_CRB
    COMPUTE_SECURITY_TPM_SECRET_SECURITY_USER COMPUTE_SECURITY_TPM_SECRET_SECURITY_HOST
    HW_CPU_X86_AMD_SEV HW_CPU_X86_AMD_SEV_ES HW_CPU_X86_AMD_SEV_SNP COMPUTE_NET_VIRTIO_PACKED
    COMPUTE_ADDRESS_SPACE_EMULATED COMPUTE_ADDRESS_SPACE_PASSTHROUGH COMPUTE_SOUND_MODEL_VIRTIO
    COMPUTE_SOCKET_PCI_NUMA_AFFINITY COMPUTE_EPHEMERAL_ENCRYPTION COMPUTE_EPHEMERAL_ENCRYPTION_LUKS
    COMPUTE_STORAGE_BUS_SCSI COMPUTE_STORAGE_BUS_SATA COMPUTE_GRAPHICS_MODEL_QXL HW_ARCH_X86_64
    COMPUTE_NET_VIF_MODEL_SPAPR_VLAN COMPUTE_ARCH_AARCH64 COMPUTE_VIOMMU_MODEL_INTEL HW_ARCH_AARCH64
""".split()  # noqa: SIM905

METADATA = {
    "filter_tenant_id": ("red", "blue", "red, green"),
    "filter_tenant_id_2": ("green", "blue"),
    "instance_type": ("small", "large", "tiny, small"),
    "os_distro": ("ubuntu", "fedora, ubuntu", "windows"),
    "hw_disk_bus": ("scsi", "virtio"),
    "hw_pmu": ("True", "true"),
    "trait:CUSTOM_LICENSED": ("required", "required", "forbidden"),
    "trait:COMPUTE_SECURITY_UEFI_SECURE_BOOT": ("required",),
    "max_instances_per_host": ("1", "4", "100", "2.5"),
    "max_io_ops_per_host": ("1", "3", "20", "many"),
    **{kind.option: ("0", "3", "-1.5", "0.25", "heavy") for kind in WEIGHERS},
}


def _pool(product_id, dev_type="type-PCI", **tags):
    named = {"vendor_id": "8086", "product_id": product_id, "dev_type": dev_type, **tags}
    return tuple(sorted(named.items()))


POOLS = (
    _pool("aaaa", live_migratable="true"),
    _pool("aaaa"),
    _pool("bbbb"),
    _pool("cccc", "type-PF"),
    _pool("cccc", "type-VF"),
    _pool("cccc", "type-VF", remote_managed="true"),
)
ALIASES = [
    {"vendor_id": "8086", "name": name, "product_id": product_id, **more}
    for name, product_id, more in (
        ("a", "AAAA", {}),
        ("movable", "aaaa", {"live_migratable": "yes"}),
        ("either", "aaaa", {"device_type": "type-PCI"}),
        ("either", "bbbb", {"device_type": "type-PCI"}),
        ("c", "cccc", {}),
        ("whole", "cccc", {"device_type": "type-PF"}),
    )
]

CAPABILITIES = (
    ("capabilities:boot_mode", "uefi"),
    ("capabilities:raid_level", ">= 5"),
    ("boot_mode", "bios"),
    ("capabilities:host_ip", "<in> 10.0."),
    ("capabilities:hypervisor_type", "QEMU"),
    ("hypervisor_type", "s== QEMU"),
    ("capabilities:hypervisor_type", "s!= QEMU"),
    ("capabilities:hypervisor_version", ">= 8000000"),
    ("capabilities:hypervisor_version", "<= 8002002"),
    ("capabilities:cpu_info:vendor", "<or> Cyrix <or> AMD"),
    ("capabilities:cpu_info:vendor", "s< Intel"),
    ("capabilities:cpu_info:vendor", "s<= AMD"),
    ("capabilities:cpu_info:vendor", "s> AMD"),
    ("capabilities:cpu_info:vendor", "s>= Intel"),
    ("capabilities:cpu_info:features", "<in> aes"),
    ("capabilities:cpu_info:features", "<all-in> aes avx"),
    ("capabilities:cpu_info:topology:cores", "= 8"),
    ("capabilities:cpu_info:topology:cores", "== 8"),
    ("capabilities:cpu_info:topology:cores", "!= 8"),
    ("capabilities:cpu_info:nothing", "1"),
    ("capabilities:supported_instances", "<in> aarch64"),
    ("capabilities:host", "s!= host1"),
    ("capabilities:hypervisor_hostname", "<in> 1"),
    ("capabilities:unheard_of", "1"),
    ("hw:maxphysaddr_bits", "46"),
    ("free_ram_mb", ">= 10000"),
    ("capabilities:free_disk_mb", ">= 100000"),
    ("capabilities:disk_mb_used", "<= 30000"),
    ("capabilities:total_usable_ram_mb", "16384"),
    ("capabilities:total_usable_disk_gb", "= 200"),
    ("capabilities:vcpus_total", "8"),
    ("capabilities:vcpus_used", "<= 3"),
    ("capabilities:num_instances", "<= 2"),
    ("capabilities:num_io_ops", "0"),
    ("capabilities:cpu_allocation_ratio", "1.5"),
)
EXTRA_SPECS = (
    {"trait:HW_CPU_X86_AVX2": "required"},
    {"trait:CUSTOM_LICENSED": "required"},
    {"trait:CUSTOM_QUIET": "forbidden"},
    {"resources:VCPU": "4"},
    {"resources:CUSTOM_GOLD": "1", "resources:DISK_GB": "0"},
    {"aggregate_instance_extra_specs:tier": "gold"},
    {"aggregate_instance_extra_specs:speed": ">= 40"},
    {"tier": "<or> silver <or> bronze"},
    {"quota:cpu_shares": "10", "hw:cpu_policy": "shared"},
    {"os:secure_boot": "required"},
    {"os:secure_boot": "optional"},
    {"hw:tpm_version": "1.2"},
    {"hw:tpm_version": "2.0", "hw:tpm_model": "tpm-crb", "hw:tpm_secret_security": "host"},
    {"hw:mem_encryption": "true"},
    {"hw:mem_encryption": "True", "hw:mem_encryption_model": "amd-sev-es"},
    {"hw:mem_encryption": "1", "hw:mem_encryption_model": "amd-sev-snp"},
    {"hw:maxphysaddr_mode": "emulate"},
    {"hw:pci_numa_affinity_policy": "socket"},
    {"hw:virtio_packed_ring": "yes"},
    {"hw:ephemeral_encryption": "true", "hw:ephemeral_encryption_format": "luks"},
    {"hw:sound_model": "virtio"},
)
IMAGE_PROPERTIES = (
    {"hw_architecture": "x86_64"},
    {"hw_architecture": "aarch64", "img_hv_type": "qemu"},
    {"hw_vm_mode": "exe"},
    {"img_hv_type": "kvm", "img_hv_requested_version": ">=8.0, <9"},
    {"img_hv_requested_version": ">=9"},
    {"hw_vm_mode": "hvm", "hw_maxphysaddr_bits": 46},
    {"os_distro": "ubuntu"},
    {"os_distro": "windows", "hw_pmu": True},
    {"hw_disk_bus": "scsi", "hw_cdrom_bus": "sata"},
    {"hw_video_model": "qxl", "hw_vif_model": "spapr-vlan"},
    {"hw_emulation_architecture": "aarch64"},
    {"hw_viommu_model": "intel"},
    {"traits_required": ["CUSTOM_LICENSED"]},
    {"os_secure_boot": "required"},
    {"hw_tpm_version": "2.0"},
    {"hw_firmware_type": "uefi", "hw_firmware_stateless": True},
    {"hw_maxphysaddr_mode": "passthrough"},
    {"hw_virtio_packed_ring": False},
)

STATS = {"boot_mode": ("uefi", "bios"), "raid_level": ("1", "5", "10")}
METRICS = {"cpu.percent": (0.07, 0.29, 0.9), "cpu.frequency": (800, 2400, 3100)}
# Properties that several servers' images have in common.
LOOKS = (
    {"os_type": "linux"},
    {"os_type": "windows", "os_distro": "windows"},
    {"hw_disk_bus": "virtio", "os_require_quiesce": True},
    {"os_distro": "debian", "hw_video_ram": 16},
)
CONDITIONS = (
    [">=", "$free_ram_mb", 7000],
    ["and", ["<", "$num_instances", 3], [">", "$free_disk_mb", 50000, 60000]],
    ["or", ["=", "$hypervisor_type", "ironic"], ["<=", "$vcpus_used", 2]],
    ["not", ["in", "$host", "host1", "host2", ""], ["=", 1, 1]],
    ["=", "$stats.boot_mode", "uefi"],
    ["and", ["not", "$service.forced_down"], ["=", "$unheard_of", 4, "$vcpus_total"]],
    [],
)
HINTS = (
    *({"query": [json.dumps(condition)]} for condition in CONDITIONS),
    {"build_near_host_ip": ["10.0.0.1"]},
    {"build_near_host_ip": ["10.0.0.1"], "cidr": ["/16"]},
    {"build_near_host_ip": ["fd00::1"], "cidr": ["/64"]},
)

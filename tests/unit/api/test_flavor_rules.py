"""Nova's verdicts on extra specs, and on a flavor with an image. tests/differential tries more."""

import pytest
from kilonova.api.compute.extra_spec_rules import check_extra_spec
from kilonova.api.compute.flavor_and_image import check_flavor_and_image
from kilonova.objects import Flavor, ImageMeta
from kilonova.objects.errors import InvalidRequest

ACCEPTED = """
    anything=goes mine:key=1 hw:cpu_policy=dedicated hw:numa_cpus.1=0-3,^2 hw:numa_mem.12=512
    hw:mem_page_size=1GB hw:cpu_realtime=Yes hw:pmem=a,b hw:serial_port_count=0 quota:cpu_quota=-1
    pci_passthrough:alias=a:1,b:2 capabilities:cpu_info:arch=x capabilities:boot_mode=uefi
    aggregate_instance_extra_specs:ssd=true resources_disk:DISK_GB=1 trait1:CUSTOM_A=forbidden
    hw:maxphysaddr_bits=42 group_policy=none
"""
REFUSED = """
    hw:cpu_max_sockets=many hw:max_cpu_sockets=2 hw:cpu_pollicy=dedicated hw:cpu_policy=dedicatd
    hw:numa_nodes=0 hw:numa_cpus.x=0 hw:numa_cpus.N=0 hw:numa_cpus=0 hw:cpu_realtime=maybe
    hw:cpu_realtime_mask=a hw:mem_page_size=2mb hw:redirected_usb_ports=16 hw_rng:rate_bytes=-1
    hw_video:ram=1 os:secure_boot=optional pci_passthrough:alias=gpu quota:cpu_shares=-1
    quota:disk_bytes=1 accel:profile=a vmware:version=1 capabilities:colour=red group_policy=all
    aggregate_instance_extra_specs:=1 hide_hypervisor_id=2 resources:VCPUU=1 trait:CUSTOM_A=maybe
"""


def pairs(text):
    return dict(each.split("=") for each in text.split())


@pytest.mark.parametrize("spec", ACCEPTED.split())
def test_extra_spec_is_accepted(spec):
    assert check_extra_spec(*spec.split("="), is_strict=True) is None


@pytest.mark.parametrize("spec", REFUSED.split())
def test_extra_spec_is_refused_by_name(spec):
    key, value = spec.split("=")
    with pytest.raises(InvalidRequest, match=key):
        check_extra_spec(key, value, is_strict=True)


@pytest.mark.parametrize(
    ("specs", "refused", "accepted", "cause"),
    [
        ("hw:cpu_max_cores=2", "hw_cpu_max_cores=4", "hw_cpu_max_cores=2", "is over"),
        ("hw:cpu_max_sockets=1", "hw_cpu_sockets=2", "hw_cpu_cores=2", "is over"),
        ("", "hw_cpu_max_threads=1 hw_cpu_threads=2", "hw_cpu_threads=2", "is over"),
        ("hw:serial_port_count=2", "hw_serial_port_count=3", "hw_serial_port_count=1", "is over"),
        ("hw:vif_multiqueue_enabled=no", "hw_vif_multiqueue_enabled=true", "", "agree"),
        ("hw:virtio_packed_ring=no", "hw_virtio_packed_ring=true", "", "agree"),
        ("hw:sound_model=ich6", "hw_sound_model=usb", "hw_sound_model=ich6", "agree"),
        ("hw:pci_numa_affinity_policy=socket", "hw_pci_numa_affinity_policy=legacy", "", "agree"),
        ("hw:mem_page_size=any hw:locked_memory=no", "hw_locked_memory=true", "", "agree"),
        ("", "hw_locked_memory=true", "hw_locked_memory=false", "needs hw:mem_page_size"),
        ("hw:mem_encryption=true", "", "hw_firmware_type=uefi", "hw_firmware_type"),
        ("hw:cpu_thread_policy=prefer", "", "hw_cpu_policy=dedicated", "dedicated or mixed"),
        ("hw:cpu_policy=shared", "hw_cpu_policy=dedicated", "", "does not allow"),
        ("resources:VCPU=2", "hw_cpu_policy=shared", "", "only one of"),
        ("hw:tpm_version=1.2", "hw_tpm_model=tpm-crb", "", "needs hw:tpm_version 2.0"),
        ("hw:numa_nodes=1", "hw_numa_nodes=2", "", "does not allow"),
    ],
)
def test_flavor_suits_one_image_and_not_another(specs, refused, accepted, cause):
    def check(properties):
        flavor = Flavor(name="f", vcpus=2, memory_mb=512, root_gb=1, extra_specs=pairs(specs))
        image = ImageMeta.from_glance({"properties": pairs(properties)})
        check_flavor_and_image(flavor, image, None)

    check(accepted)
    with pytest.raises(InvalidRequest, match=cause):
        check(refused)

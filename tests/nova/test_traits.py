"""Guests with virtual hardware, on hosts that have the traits of a release's libvirt driver."""

import json
from pathlib import Path

import pytest
from kilonova.objects import ImageMeta, ImageMetaProps
from kilonova.objects.errors import NoValidHost
from kilonova.providers import Inventory, Provider
from kilonova.providers.host import Host, Hypervisor
from kilonova.providers.index.delta import IndexDelta
from kilonova.testing.server import run

from tests.support.clouds import flavor, new_uuid
from tests.unit.scheduler.fleets import Fleet

TPM = {"hw:tpm_version": "2.0"}
UEFI = {"hw_firmware_type": "uefi", "hw_machine_type": "q35"}
SEV = {"hw:mem_encryption": "true"}
# Extra specs, image properties, and the first Nova that knows them. An earlier one ignores them.
CASES = {
    "plain": ({}, {}, 24),
    "vTPM": (TPM, {}, 24),
    "vTPM 1.2": ({"hw:tpm_version": "1.2"}, {}, 24),
    "vTPM by image": ({}, {"hw_tpm_version": "2.0", "hw_tpm_model": "tpm-crb"}, 24),
    "user's secret": (TPM | {"hw:tpm_secret_security": "user"}, {}, 24),
    "host's secret": (TPM | {"hw:tpm_secret_security": "host"}, {}, 33),
    "SEV": (SEV, UEFI, 24),
    "SEV-ES": (SEV | {"hw:mem_encryption_model": "amd-sev-es"}, UEFI, 32),
    "secure boot": ({"os:secure_boot": "required"}, UEFI, 24),
    "stateless firmware": ({}, UEFI | {"hw_firmware_stateless": True}, 30),
    "socket affinity": ({"hw:pci_numa_affinity_policy": "socket"}, {}, 24),
    "address space": ({"hw:maxphysaddr_mode": "passthrough"}, {}, 29),
    "packed ring": ({"hw:virtio_packed_ring": "true"}, {}, 29),
    "sound": ({"hw:sound_model": "virtio"}, {}, 32),
    "encrypted disks": ({"hw:ephemeral_encryption": "true"}, {}, 26),
    "devices": ({}, {"hw_disk_bus": "scsi", "hw_vif_model": "e1000", "hw_video_model": "qxl"}, 24),
    "own architecture": ({}, {"hw_architecture": "x86_64"}, 24),
    "other architecture": ({}, {"hw_architecture": "aarch64"}, 25),
}


def ask_nova(prefix, folder):
    asked, answer = folder / "asked.json", folder / "answer.json"
    asked.write_text(json.dumps([case[:2] for case in CASES.values()]))
    run([prefix / "bin/python", Path(__file__).with_name("ask_nova.py"), asked, answer], cwd=folder)
    found = json.loads(answer.read_text())
    return found["hosts"], dict(zip(CASES, found["requirements"], strict=True))


def placement_offers(host, requirements):
    traits = {trait for provider in host["providers"] for trait in provider["traits"]}
    classes = {name for provider in host["providers"] for name in provider["totals"]}
    return (
        classes.issuperset(requirements["classes"])
        and traits.issuperset(requirements["required"])
        and traits.isdisjoint(requirements["forbidden"])
    )


async def kilonova_takes(host, extra_specs, properties):
    options = {"image_metadata_prefilter": True, "query_placement_for_image_type_support": True}
    fleet, providers = Fleet(scheduler=options), {}
    for number, provider in enumerate(host["providers"]):
        name, parent = str(number), "0" if number else None
        stock = {kind: Inventory(total) for kind, total in provider["totals"].items()}
        traits = frozenset(provider["traits"])
        providers[name] = Provider(name, name, "0", parent, "host", 0, stock, traits)
    kinds = tuple(map(tuple, host["supported_instances"]))
    hypervisor = Hypervisor("QEMU", 1, kinds, host["cpu_info"])
    hosts = {"host": Host("host", "host", hypervisor=hypervisor)}
    fleet.index.apply(IndexDelta(1, providers=providers, hosts=hosts))
    image = ImageMeta(id=new_uuid(), disk_format="qcow2", properties=ImageMetaProps(**properties))
    try:
        return bool(await fleet.pick(flavor(specs=extra_specs), image=image))
    except NoValidHost:
        return False


@pytest.mark.timeout(900)  # it may be the first, and install the release
async def test_host_takes_the_guests_that_its_release_would_give_it(release, nova_prefix, tmp_path):
    hosts, requirements = ask_nova(nova_prefix, tmp_path)
    ours, expected = {}, {}
    for kind, host in hosts.items():
        for name, (extra_specs, properties, since) in CASES.items():
            ours[kind, name] = await kilonova_takes(host, extra_specs, properties)
            # A guest is never started without a feature, on a release that does not know of it.
            expected[kind, name] = release.number >= since and placement_offers(
                host, requirements[name]
            )
        # From Yoga to 2024.2, Nova asks for a trait that its driver does not report yet.
        expected[kind, "own architecture"] = True
    assert ours == expected
    for name in ("vTPM", "SEV"):
        assert (ours["equipped", name], ours["plain", name]) == (True, False)

"""The driver on libvirt's test driver: real CPU tables and XML, but no guests."""

import functools
import json
import shutil
import socket

import psutil
import pytest
from kilonova.compute.drivers.libvirt import connection
from kilonova.compute.drivers.libvirt.disks import GuestFolders
from kilonova.compute.drivers.libvirt.flags import FLAG_OF_TRAIT
from kilonova.objects import ImageMeta, ImageMetaProps
from kilonova.objects.errors import Conflict, InvalidRequest, Unavailable
from kilonova.providers import Inventory, ProviderTree
from kilonova.settings import SettingsError

from .machines import (
    AVX,
    described,
    driver_on,
    guest,
    report,
    required_flags,
    requiring,
    write_qcow2,
)

URI = "test:///default"
VMX = {"HW_CPU_X86_VMX", "HW_CPU_X86_INTEL_VMX"}


@pytest.fixture
def start(mock_host, tmp_path):
    return functools.partial(driver_on, URI, tmp_path)


def test_inventory_and_hypervisor_are_the_machines(start, tmp_path):
    driver = start()
    assert {name: each.total for name, each in report(driver).inventories.items()} == {
        "VCPU": 16,
        "MEMORY_MB": 3072,
        "DISK_GB": shutil.disk_usage(tmp_path).total // 2**30,
    }
    assert driver.hypervisor.type == "TEST"
    assert driver.hypervisor.supported_instances == (("i686", "test", "hvm"),)
    topology = json.loads(driver.hypervisor.cpu_info)["topology"]
    assert topology == {"cells": 2, "sockets": 2, "cores": 2, "threads": 2}
    assert driver.booted_at == pytest.approx(psutil.boot_time(), abs=5)


def test_traits_lapse_with_the_model_and_what_an_operator_set_survives(start):
    tree = ProviderTree()
    before = report(start("IvyBridge-IBRS"), tree)
    assert {AVX, "HW_CPU_X86_SSE3", "HW_CPU_X86_AESNI"} <= before.traits
    assert "HW_CPU_X86_AVX2" not in before.traits
    operators = {"CUSTOM_GOLD", "HW_CPU_X86_SGX"}
    tree.add_traits("node", *operators)
    tree.update_inventory("node", {**before.inventories, "CUSTOM_LICENCE": Inventory(total=2)})
    after = report(start(), tree)
    qemu64 = {f"HW_CPU_X86_{name}" for name in ("MMX", "SSE", "SSE2", "SSE3", "SVM", "AMD_SVM")}
    assert after.traits == qemu64 | operators | {"HW_ARCH_I686"}
    assert after.inventories["CUSTOM_LICENCE"].total == 2


def test_libvirt_knows_every_flag_in_the_table(start):
    driver = start("qemu64", cpu_model_extra_flags=sorted(set(FLAG_OF_TRAIT.values())))
    assert report(driver).traits >= set(FLAG_OF_TRAIT)


def test_host_whose_cpu_has_no_name_promises_no_features(start):
    assert report(start(cpu_mode="host-model")).traits == {"HW_ARCH_I686"}


@pytest.mark.parametrize(
    ("trait", "flags"),
    [("HW_CPU_X86_VMX", {"vmx"}), ("HW_CPU_X86_INTEL_VMX", {"vmx"}), ("STORAGE_DISK_SSD", set())],
)
def test_guest_asks_for_the_flag_that_its_trait_stands_for(start, mock_host, trait, flags):
    with_vmx, without = start("qemu64", cpu_model_extra_flags="vmx"), start("qemu64")
    assert report(with_vmx).traits - report(without).traits == VMX
    server = guest(requiring(trait))
    (with_vmx if trait in VMX else without).spawn(server)
    assert required_flags(described(mock_host, server.uuid)) == flags


def test_trait_that_the_image_requires_picks_the_model(start, mock_host):
    server = guest(image=ImageMeta(properties=ImageMetaProps(traits_required=[AVX])))
    start("Nehalem,SandyBridge,Haswell").spawn(server)
    domain = described(mock_host, server.uuid)
    assert (domain.findtext("cpu/model"), required_flags(domain)) == ("SandyBridge", {"avx"})


def test_only_this_agents_domains_are_listed_replaced_or_destroyed(start, mock_host, tmp_path):
    ours, theirs = start(), driver_on(URI, tmp_path / "other")
    mine, other = guest(name="<a>&\n\x00"), guest()
    ours.spawn(mine)
    theirs.spawn(other)
    assert start().list_guests() == [mine.uuid]
    for stranger in (other.uuid, mock_host.lookupByName("test").UUIDString()):
        with pytest.raises(Conflict, match="this agent did not make"):
            ours.spawn(guest(uuid=stranger))
        ours.destroy(stranger)
        assert mock_host.lookupByUUIDString(stranger).isActive()
    assert theirs.list_guests() == [other.uuid]


def test_guest_that_is_shut_off_is_listed_and_can_be_destroyed_twice(start, mock_host):
    driver, server = start(), guest()
    driver.spawn(server)
    mock_host.lookupByUUIDString(server.uuid).destroy()
    assert driver.list_guests() == [server.uuid]
    driver.destroy(server.uuid)
    driver.destroy(server.uuid)
    assert [domain.name() for domain in mock_host.listAllDomains()] == ["test"]


def test_build_that_was_cut_short_is_not_listed_and_goes_at_the_next_start(
    start, mock_host, tmp_path, monkeypatch
):
    driver, whole = start(), guest()
    driver.spawn(whole)
    monkeypatch.setattr(GuestFolders, "finish", lambda self, uuid: None)
    driver.spawn(guest())
    assert driver.list_guests() == [whole.uuid]
    start()
    assert len(mock_host.listAllDomains()) == 2
    assert [folder.name for folder in (tmp_path / "instances").iterdir()] == [whole.uuid]


def test_each_guest_has_its_own_disks_which_go_with_it(start, tmp_path):
    image = tmp_path / "image"
    image.write_bytes(b"boot me")
    driver = start(image_file=image)
    big, small = guest(requiring(root_gb=2, ephemeral_gb=1, swap=8)), guest(requiring(root_gb=0))
    driver.spawn(big)
    driver.spawn(small)
    folder = tmp_path / "instances" / big.uuid
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    assert sizes == {"root": 2 * 2**30, "ephemeral": 2**30, "swap": 8 * 2**20}
    driver.destroy(big.uuid)
    assert not folder.exists()
    assert (tmp_path / "instances" / small.uuid / "root").read_bytes() == image.read_bytes()


def test_image_larger_than_the_root_disk_is_refused(start, tmp_path):
    driver = start(image_file=write_qcow2(tmp_path / "image", size=3 * 2**30))
    with pytest.raises(InvalidRequest, match="root disk of 3 GB, and the flavor's is 1 GB"):
        driver.spawn(guest())


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda path: None, "is not a file"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_bytes(b"QFI\xfb"), "cut short"),
        (lambda path: write_qcow2(path, backing_file_at=200), "depends on another file"),
    ],
)
def test_unusable_image_is_refused_at_start(start, tmp_path, make, problem):
    make(tmp_path / "image")
    with pytest.raises(SettingsError, match=f"image_file .*{problem}"):
        start(image_file=tmp_path / "image")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"cpu_model_extra_flags": "-warp"}, "cpu_model_extra_flags .*warp"),
        ({"virt_type": "kvm"}, "offers only test"),
    ],
)
def test_what_libvirt_does_not_have_is_refused_at_start(start, options, problem):
    with pytest.raises(SettingsError, match=problem):
        start("qemu64", **options)


def test_silent_peer_is_given_up_on(libvirt, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(connection, "_SECONDS_TO_OPEN", 0.2)
    folder = tmp_path_factory.mktemp("silent")
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(folder / "s"))
        silent.listen()
        with pytest.raises(Unavailable, match="no answer"):
            driver_on(f"qemu+unix:///session?socket={folder / 's'}", folder)

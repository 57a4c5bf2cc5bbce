"""The driver on an unprivileged QEMU session."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from kilonova.compute.drivers.libvirt.flags import traits_of
from kilonova.objects.errors import Unavailable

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


def traits_in_guest(libvirt, connection, uuid):
    """Once a guest runs, its XML holds the CPU that QEMU really made."""
    cpu = described(connection, uuid).find("cpu")
    model = f"<cpu><arch>x86_64</arch><model>{cpu.findtext('model')}</model></cpu>"
    expanded = connection.baselineCPU([model], libvirt.VIR_CONNECT_BASELINE_CPU_EXPAND_FEATURES)
    policies = {flag.get("name"): flag.get("policy") for flag in fromstring(expanded)}
    policies |= {flag.get("name"): flag.get("policy") for flag in cpu}
    return traits_of(name for name, policy in policies.items() if policy == "require")


@pytest.mark.parametrize(
    "cpu", [{"cpu_mode": "host-model"}, {"cpu_mode": "none"}, {"model": "Skylake-Server-IBRS"}]
)
def test_guest_that_requires_every_reported_trait_gets_them(libvirt, libvirtd, tmp_path, cpu):
    driver = driver_on(libvirtd.uri, tmp_path, virt_type="qemu", **cpu)
    reported = report(driver).traits - {"HW_ARCH_X86_64"}
    server = guest(requiring(*reported))
    driver.spawn(server)
    assert "HW_CPU_X86_SSE2" in reported
    assert traits_in_guest(libvirt, libvirt.open(libvirtd.uri), server.uuid) == reported


def test_host_is_described_whatever_guests_get(libvirt, libvirtd, tmp_path):
    driver, connection = driver_on(libvirtd.uri, tmp_path), libvirt.open(libvirtd.uri)
    hypervisor, inventories = driver.hypervisor, report(driver).inventories
    assert (hypervisor.type, hypervisor.version) == ("QEMU", connection.getVersion())
    assert ("x86_64", "qemu", "hvm") in hypervisor.supported_instances
    assert [inventories["MEMORY_MB"].total, inventories["VCPU"].total] == connection.getInfo()[1:3]
    info, own = json.loads(hypervisor.cpu_info), fromstring(connection.getCapabilities())
    assert info["model"] == own.findtext("host/cpu/model")
    assert set(info["features"]) > {flag.get("name") for flag in own.iterfind("host/cpu/feature")}


@pytest.mark.parametrize("image_format", ["raw", "qcow2"])
def test_guest_runs_at_the_flavors_size_on_its_own_disk(libvirt, libvirtd, image_format):
    folder = libvirtd.shared_folder(f"a <{image_format}>, 'b'")
    image = write_qcow2(folder / "image")
    if image_format == "raw":
        image.write_bytes(bytes(4096))
    original = image.read_bytes()
    driver = driver_on(libvirtd.uri, folder, "SandyBridge", image_file=image, virt_type="qemu")
    server = guest(requiring(AVX, vcpus=2, memory_mb=96, root_gb=2), name="$(db) <1>,\n")
    driver.spawn(server)

    connection = libvirt.open(libvirtd.uri)
    domain = connection.lookupByUUIDString(server.uuid)
    state, memory_kib, _, vcpus, _ = domain.info()
    assert (state, memory_kib, vcpus) == (libvirt.VIR_DOMAIN_RUNNING, 96 * 1024, 2)
    assert domain.blockInfo("vda")[0] == 2 * 2**30
    assert "avx" in required_flags(described(connection, server.uuid))

    driver.destroy(server.uuid)
    assert connection.listAllDomains() == list((folder / "instances").iterdir()) == []
    assert image.read_bytes() == original


def test_lost_connection_heals_and_guests_outlive_it(libvirtd, tmp_path):
    driver, server = driver_on(libvirtd.uri, tmp_path), guest()
    driver.spawn(server)
    libvirtd.restart()
    assert driver.list_guests() == [server.uuid]
    libvirtd.stop()
    with pytest.raises(Unavailable, match="Cannot reach libvirt"):
        driver.destroy(server.uuid)
    libvirtd.start()
    driver.destroy(server.uuid)
    assert driver.list_guests() == []

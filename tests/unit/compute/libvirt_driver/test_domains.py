"""A guest as domain XML."""

from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest
from kilonova.compute import Guest
from kilonova.compute.drivers.libvirt.cpus import GuestCpu
from kilonova.compute.drivers.libvirt.disks import Disk
from kilonova.compute.drivers.libvirt.domains import domain_xml

from tests.support.clouds import flavor, new_uuid, spec

HOSTS_CPU = GuestCpu("host-model", None, frozenset())


def domain(name="web", cpu=HOSTS_CPU, disks=()):
    guest = Guest(new_uuid(), name, "node", spec(flavor(3, 640)), {})
    return fromstring(
        domain_xml(guest, agent="me", arch="x86_64", virt_type="kvm", cpu=cpu, disks=disks)
    )


def test_domain_has_the_flavors_size_and_the_chosen_cpu():
    avx = frozenset({"avx"})
    made = domain(cpu=GuestCpu("custom", "IvyBridge", avx, avx, frozenset({"aes"})))
    assert (made.findtext("vcpu"), made.findtext("memory[@unit='MiB']")) == ("3", "640")
    assert made.findtext("cpu[@mode='custom']/model") == "IvyBridge"
    policies = {flag.get("name"): flag.get("policy") for flag in made.iterfind("cpu/feature")}
    assert policies == {"avx": "require", "aes": "disable"}


def test_hosts_cpu_names_no_model():
    assert list(domain().find("cpu[@mode='host-model']")) == []


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("</title><vcpu>9</vcpu>&amp;'\"", "</title><vcpu>9</vcpu>&amp;'\""),
        ("数据库 é", "数据库 é"),
        ("a\nb\x00\ud800", r"a\nb\x00\ud800"),
    ],
    ids=["markup", "unicode", "unprintable"],
)
def test_name_stays_text(name, title):
    made = domain(name)
    assert made.findtext("title") == title
    assert [each.text for each in made.iter("vcpu")] == ["3"]


def test_disks_keep_their_order_format_and_path():
    made = domain(disks=[Disk(Path("/a'<b/root"), "qcow2"), Disk(Path("/swap"), "raw")])
    assert [
        (each.find("target").get("dev"), each.find("driver").get("type"), each[1].get("file"))
        for each in made.iterfind("devices/disk")
    ] == [("vda", "qcow2", "/a'<b/root"), ("vdb", "raw", "/swap")]

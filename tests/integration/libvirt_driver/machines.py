"""Drivers, guests and image files, each in a line."""

import struct
from xml.etree.ElementTree import fromstring

from kilonova.compute import Guest
from kilonova.compute.drivers.libvirt import LibvirtDriver
from kilonova.providers import ProviderTree

from tests.support.clouds import flavor, new_uuid, settings_for, spec

AVX = "HW_CPU_X86_AVX"


def driver_on(uri, folder, model=None, **options):
    cpu = {"cpu_mode": "custom", "cpu_model": model} if model else {"cpu_mode": "none"}
    return LibvirtDriver(settings_for(folder, libvirt={"connection_uri": uri, **cpu, **options}))


def requiring(*traits, memory_mb=64, **sizes):
    specs = {f"trait:{trait}": "required" for trait in traits}
    return flavor(memory_mb=memory_mb, specs=specs, **sizes)


def guest(size=None, name="web", uuid=None, **fields):
    return Guest(uuid or new_uuid(), name, "node", spec(size or requiring(), **fields), {})


def report(driver, tree=None):
    """Return the node as the driver describes it."""
    tree = tree or ProviderTree()
    if not tree.exists("node"):
        tree.new_root("node")
    driver.update_provider_tree(tree, "node")
    return tree.data("node")


def described(connection, uuid, flags=0):
    return fromstring(connection.lookupByUUIDString(uuid).XMLDesc(flags))


def required_flags(domain):
    return {flag.get("name") for flag in domain.iterfind("cpu/feature[@policy='require']")}


def write_qcow2(path, size=2**20, backing_file_at=0):
    """An empty image in four clusters: header, refcount table, refcount block and L1 table."""
    cluster = 2**16
    fields = (2, backing_file_at, 0, 16, size, 0, 1, 3 * cluster, cluster, 1, 0, 0)
    parts = [
        b"QFI\xfb" + struct.pack(">IQIIQIIQQIIQ", *fields),
        struct.pack(">Q", 2 * cluster),
        struct.pack(">4H", 1, 1, 1, 1),
        b"",
    ]
    path.write_bytes(b"".join(part.ljust(cluster, b"\0") for part in parts))
    return path

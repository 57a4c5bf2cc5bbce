"""libvirt's test driver, which needs no daemon, and a QEMU session."""

import pytest
from kilonova.testing.libvirtd import Libvirtd


@pytest.fixture
def libvirt():
    reason = "libvirt-python is missing: install the package libvirt-dev, then kilonova[libvirt]"
    return pytest.importorskip("libvirt", reason=reason)


@pytest.fixture
def mock_host(libvirt):
    """A connection to `test:///default`, whose state lasts while any connection is open."""
    connection = libvirt.open("test:///default")
    yield connection
    for domain in connection.listAllDomains():
        if domain.name() != "test":
            remove(domain)


@pytest.fixture
def libvirtd(libvirt, running_server):
    daemon = running_server(Libvirtd)
    yield daemon
    daemon.start()
    for domain in libvirt.open(daemon.uri).listAllDomains():
        remove(domain)


def remove(domain):
    if domain.isActive():
        domain.destroy()
    domain.undefine()

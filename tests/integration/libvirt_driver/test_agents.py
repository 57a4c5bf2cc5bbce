"""`kilonova compute` with the libvirt driver."""

import pytest
from kilonova.testing import all_ready

from tests.integration.deployments import Deployment

from .machines import AVX, described, required_flags, requiring


def agent_config(services, name, transport_url, **options):
    default = {
        "host": name,
        "transport_url": transport_url,
        "compute_driver": "libvirt.LibvirtDriver",
        "state_path": services.folder / name,
    }
    return services.config(DEFAULT=default, libvirt=options)


async def test_flavor_that_requires_avx_lands_only_where_guests_get_it(
    libvirt, libvirtd, services, transport_url, postgresql
):
    def agent(name, **cpu):
        options = {"connection_uri": libvirtd.uri, "virt_type": "qemu", **cpu}
        config = agent_config(services, name, transport_url, **options)
        return services.start("compute", "--config-file", config, wait=False)

    deployment = Deployment(services, transport_url, postgresql.create_database())
    deployment.sync()
    modern, *_ = all_ready(
        agent("modern", cpu_mode="custom", cpu_model="IvyBridge"),
        agent("plain", cpu_mode="none"),
        deployment.start("conductor", wait=False),
        deployment.start("scheduler", wait=False),
    )
    connection = libvirt.open(libvirtd.uri)
    async with deployment.tenant() as cloud:
        servers = await cloud.build(requiring(AVX), count=2)
        assert [(server.status, server.host) for server in servers] == [("ACTIVE", "modern")] * 2
        domain = described(connection, servers[0].uuid)
        assert domain.findtext("cpu/model") == "IvyBridge"
        assert "avx" in required_flags(domain)

        assert modern.stop() == 0
        all_ready(agent("modern", cpu_mode="custom", cpu_model="Nehalem"))
        [refused] = await cloud.build(requiring(AVX))
        assert refused.status == "ERROR"
        assert AVX in refused.fault

        await cloud.delete(servers[0].uuid)
        assert [each.UUIDString() for each in connection.listAllDomains()] == [servers[1].uuid]
    assert not any("Traceback" in process.output() for process in services.processes)


def last_words(services, transport_url, env=None, **options):
    config = agent_config(services, "host", transport_url, **options)
    done = services.run("compute", "--config-file", config, env=env)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.usefixtures("libvirt")
def test_unknown_cpu_model_stops_the_agent(services, transport_url):
    cpu = {"cpu_mode": "custom", "cpu_model": "IvyBrige"}
    line = last_words(services, transport_url, connection_uri="test:///default", **cpu)
    assert 'line 10: [libvirt] cpu_model names "IvyBrige"' in line
    assert line.endswith("The nearest is IvyBridge.")


@pytest.mark.usefixtures("libvirt")
def test_unreachable_libvirt_stops_the_agent(services, transport_url, tmp_path):
    uri = f"qemu+unix://me:sesame@/session?socket={tmp_path / 'absent'}"
    line = last_words(services, transport_url, {"LIBVIRT_AUTOSTART": "0"}, connection_uri=uri)
    assert "Cannot reach libvirt at qemu+unix://me:" in line
    assert "sesame" not in line


def test_missing_binding_stops_the_agent(services, transport_url, tmp_path):
    (tmp_path / "libvirt.py").write_text("raise ModuleNotFoundError('No module named libvirt')")
    env = {"PYTHONPATH": str(tmp_path)}
    line = last_words(services, transport_url, env, connection_uri="test:///default")
    assert line.endswith("pip install 'kilonova[libvirt]'")

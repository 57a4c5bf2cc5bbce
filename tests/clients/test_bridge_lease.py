"""One bridge runs at a time, and does nova-scheduler's discovery of hosts."""

import contextlib
import shlex
import signal
import sys

import httpx
from kilonova.bridge.discovery import discovering_hosts
from kilonova.bridge.leader import contend
from kilonova.settings import load_settings
from kilonova.store import open_store
from kilonova.testing import eventually, free_port, wait_until


def test_a_second_bridge_takes_over_and_the_scheduler_says_when_none_runs(
    nova, services, postgresql, transport_url
):
    cell, port, store = nova.add_cell("only"), free_port(), postgresql.create_database()
    cell.add_host("a")
    config = services.config(
        **nova.sections,
        DEFAULT={"transport_url": transport_url},
        kilonova_database={"connection": store},
        bridge={"poll_interval": 0.1, "max_lag": 3, "lease_time": 3},
    )
    files = ("--config-file", config)
    assert services.run("db", "sync", *files).returncode == 0
    first = services.start("bridge", *files)
    second = services.start("bridge", *files, wait=False)
    watched = services.config(monitoring={"port": port})
    scheduler = services.start("scheduler", *files, "--config-file", watched)
    second.wait_for("ready: bridge, waiting to take over from")

    def shows(line):
        return line in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    wait_until(lambda: shows("kilonova_bridge_stale 0"))
    first.signal(signal.SIGSTOP)
    second.wait_for("This is now the running bridge")
    first.signal(signal.SIGCONT)
    first.wait_for("has taken over")
    cell.add_host("b")
    wait_until(lambda: postgresql.query("SELECT count(*) FROM hosts", store).strip() == "2")

    assert (first.stop(), second.stop()) == (0, 0)
    wait_until(lambda: shows("kilonova_bridge_stale 1"))
    scheduler.wait_for("No bridge has reported for")
    services.start("bridge", *files)
    wait_until(lambda: shows("kilonova_bridge_stale 0"))
    assert "A bridge reports again" in scheduler.output()


@contextlib.asynccontextmanager
async def bridging(config):
    settings = load_settings([config])
    async with (
        open_store(settings, migrate=True) as store,
        contend(settings, store, lambda: discovering_hosts(settings, [config])) as contender,
    ):
        await contender.settled.wait()
        yield contender


async def test_discovery_runs_nova_manage_in_the_running_bridge_only(
    nova, services, tmp_path, caplog
):
    runs = tmp_path / "runs"
    program = "import sys; print(*sys.argv[2:], file=open(sys.argv[1], 'a')); sys.exit('No luck.')"

    def config(name):
        command = shlex.join([sys.executable, "-c", program, str(runs), name])
        return services.config(
            **nova.sections,
            kilonova_database={"connection": f"sqlite:///{tmp_path}/store.db"},
            scheduler={"discover_hosts_in_cells_interval": 0.1},
            bridge={"nova_manage": command, "lease_time": 3},
        )

    async with bridging(config("first")), bridging(config("second")):
        await eventually(lambda: runs.exists() and runs.read_text().count("\n") > 2)
        assert set(runs.read_text().splitlines()) == {"first cell_v2 discover_hosts"}
    assert caplog.text.count("nova-manage ended with 1: No luck.") == 1

"""A shadow watches a stock Nova. The cloud then switches on its database, and loses that."""

import json
import re

import httpx
import pytest
import sqlalchemy as sa
from kilonova.testing import MariaDB, free_port
from kilonova.testing.server import HOST

from tests.support.clouds import new_uuid

from .admin import host_of, until

HOSTS = {"a": "cell1", "b": "cell1", "far": "cell2"}
OTHER_FILTERS = (
    "ComputeFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,"
    "AggregateInstanceExtraSpecsFilter"  # in place of ComputeCapabilitiesFilter
)


class GrantingMariaDB(MariaDB):
    def _prepare(self):
        super()._prepare()
        script = self.folder / "init.sql"
        script.write_text(script.read_text().removesuffix(";\n") + " WITH GRANT OPTION;\n")


@pytest.fixture
def mariadb(running_server):
    return running_server(GrantingMariaDB)


class Shadow:
    """A shadow with a database of its own. In Nova's and Placement's it may only read."""

    def __init__(self, services, stock, mariadb, reader, **sections):
        self._services, self.database_url = services, mariadb.create_database()
        self.folder, self.metrics_port = services.folder / new_uuid(), free_port()
        own = {"kilonova_database": {"connection": self.database_url}}
        self.as_reader = services.config(
            **own,
            api_database={"connection": reader["api"]},
            database={"connection": reader["cell0"]},
            bridge={"poll_interval": 0.2},
            monitoring={"port": self.metrics_port},
            **sections,
        )
        self.files = ["--config-file", stock.nova_conf, "--config-file", self.as_reader]
        placement = services.config(placement_database={"connection": reader["placement"]})
        self.command = ["shadow", "run", "--placement-config", placement, *self.files]
        self.command += ["--state-dir", self.folder]

    def start(self):
        self.process = self._services.start(*self.command, wait=False)

    def refusal(self, **sections):
        done = self._services.run(*self.command, "--config-file", self._services.config(**sections))
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    def counts(self):
        assert self.process.running, self.process.output()
        text = httpx.get(f"http://{HOST}:{self.metrics_port}/metrics", trust_env=False).text
        found = re.findall(r'kilonova_shadow_requests_total{outcome="(\w+)"} ([1-9]\d*)', text)
        return {outcome: int(count) for outcome, count in found}

    def report(self, requests, *flags):
        until(lambda: sum(self.counts().values()) >= requests)
        return self._services.run("shadow", "report", *self.files, *flags).stdout

    def ask(self, *words):
        clouds = {"OS_CLIENT_CONFIG_FILE": str(self.folder / "clouds.yaml"), "OS_CLOUD": "kilonova"}
        done = self._services.run(*words, env=clouds)
        return done.stdout + done.stderr


@pytest.mark.timeout(900)
def test_shadow_agrees_with_stock_and_its_database_serves_the_switch(
    services, stock, admin, mariadb, rabbitmq
):
    stock.create_schemas()
    reader = add_a_reader(stock, mariadb)
    placement, scheduler = start_nova(stock, admin)
    small, large, huge = admin.flavor(1), admin.flavor(2), admin.flavor(2000)
    only_stock_places = flavor_with(admin, {"aggregate_instance_extra_specs:ssd": "true"})
    only_stock_refuses = flavor_with(admin, {"capabilities:hypervisor_type": "none"})
    [veteran] = admin.boot(small)

    same = Shadow(services, stock, mariadb, reader)
    filters = {"enabled_filters": OTHER_FILTERS}
    other = Shadow(services, stock, mariadb, reader, filter_scheduler=filters)
    for shadow in (same, other):
        shadow.start()
    for shadow in (same, other):
        shadow.process.wait_for(re.compile("^ready: shadow", re.MULTILINE), 120)
    assert stock.count_schedulers() == 1
    assert "A bridge or another shadow" in same.refusal(monitoring={"port": free_port()})

    apart, together = admin.group("anti-affinity"), admin.group("affinity")
    servers = admin.boot(small, 3, group=apart)
    admin.boot(small, 2, group=together)
    assert "No valid host" in admin.refusal(small, group=apart)
    [too_large] = admin.booted(admin.start_boot(huge), "ERROR")
    admin.act(veteran, "resize", {"flavorRef": huge})  # refused, and it takes its claim back
    admin.act(veteran, "resize", {"flavorRef": large}, "VERIFY_RESIZE")
    admin.act(veteran, "confirmResize")
    admin.act(veteran, "rebuild", {"imageRef": new_uuid()})
    [placed] = admin.boot(only_stock_places)
    [refused] = admin.booted(admin.start_boot(only_stock_refuses), "ERROR")

    report = json.loads(same.report(9, "--json"))
    assert (report["requests"], report["agreed"], report["verdict"]) == (9, 9, "wait"), report
    assert same.counts() == {"agreed": 9}
    report = json.loads(other.report(9, "--json"))
    assert (report["requests"], report["agreed"]) == (9, 7), report
    [disagreement], [with_room] = report["disagreements"], report["refusals_with_room"]
    assert (disagreement["servers"], with_room["servers"]) == ([placed["id"]], [refused["id"]])
    text = other.report(9, "--since", "1h")
    assert f"Stock chose {host_of(placed)}, which fails aggregate." in text
    assert "Do not switch yet" in text

    assert "VCPU" in same.ask("explain", too_large["id"])
    assert json.loads(same.ask("capacity", "--flavor", huge, "--json"))["fits"] == 0
    assert "Nothing is applied from a shadow" in same.ask("drain", "a", "--apply")

    assert len(shadows_queues(rabbitmq, stock)) == 2
    other.process.kill()
    [survivor], [mover] = admin.boot(small), admin.boot(small, host="b")
    assert len(shadows_queues(rabbitmq, stock)) == 1
    until(lambda: same.counts() == {"agreed": 11})
    assert "No nova-scheduler is on this bus" in other.refusal(
        DEFAULT={"transport_url": rabbitmq.create_bus()}
    )
    mariadb.query(f"REVOKE SELECT ON {reader['cell0'].rpartition('/')[2]}.* FROM reader")
    assert "Access denied for user 'reader'" in other.refusal()
    mariadb.query(f"GRANT SELECT ON {reader['cell0'].rpartition('/')[2]}.* TO reader")

    # The switch, on the shadow's database, which leaves the last copy nothing to write.
    own = services.config(
        kilonova_database={"connection": same.database_url},
        kilonova_api={"port": stock.placement_port},
    )
    files = ["--config-file", stock.nova_conf, "--config-file", own]
    bridge = services.start("bridge", *files)
    assert "waiting to take over" in bridge.output()
    scheduler.stop()
    books = admin.books()
    placement.stop()
    same.process.stop()
    assert same.process.wait() == 0
    assert not re.search("ERROR|Traceback", same.process.output()), same.process.output()
    copied = services.run(
        "placement", "copy-in", "--placement-config", stock.placement_conf, *files
    )
    assert copied.stdout.startswith("Nothing to copy"), copied.stdout + copied.stderr
    ours = [bridge, *(services.start(name, *files) for name in ("api", "scheduler"))]
    bridge.wait_for("This is now the running bridge")
    assert admin.books() == books
    assert "A live kilonova uses the database" in same.refusal()

    admin.boot(small)
    admin.delete(servers[0])
    # nova-compute's periodic report may free a deleted server's allocation before Nova's audit
    # does. Only the audit frees that of a server which has moved.
    assert host_of(admin.act(mover, "migrate", {"host": "a"}, "VERIFY_RESIZE")) == "a"
    admin.act(mover, "confirmResize")
    admin.act(survivor, "resize", {"flavorRef": large}, "VERIFY_RESIZE")
    admin.act(survivor, "confirmResize")
    until(lambda: admin.claimed_vcpus() == admin.running_vcpus())  # the old size is freed last
    assert services.run("audit", *files).returncode == 0

    # The way back without kilonova's database. Placement's is as the switch left it.
    for process in ours:
        process.kill()
    stock.start_placement()
    until(lambda: admin.reaches(stock.placement_url))
    assert admin.claimed_vcpus() != admin.running_vcpus()
    with pytest.raises(RuntimeError, match="exited with 4"):  # which says that it deleted some
        stock.manage("placement", "audit", "--delete")
    stock.manage("placement", "heal_allocations")
    stock.manage("placement", "heal_allocations", "--force", "--instance", survivor["id"])
    assert admin.claimed_vcpus() == admin.running_vcpus()


def add_a_reader(stock, mariadb):
    """Make a user that may only read, and return its URL of each database.

    The cells' mappings become templates, so that each program logs in as its own user.
    """
    mariadb.query("CREATE USER reader IDENTIFIED BY 'reader'")
    urls = {}
    for name, text in stock._databases.items():
        url = sa.make_url(text).set(username="reader", password="reader")
        mariadb.query(f"GRANT SELECT ON {url.database}.* TO reader")
        urls[name] = url.render_as_string(hide_password=False)
    template = "{scheme}://{username}:{password}@{hostname}:{port}/"
    mariadb.query(
        "UPDATE cell_mappings SET database_connection = "
        f"CONCAT('{template}', SUBSTRING_INDEX(database_connection, '/', -1))",
        stock._databases["api"],
    )
    return urls


def start_nova(stock, admin):
    stock.start_api()
    placement = stock.start_placement()
    until(lambda: admin.reaches(stock.placement_url))
    scheduler = stock.start_scheduler()
    for cell in set(HOSTS.values()):
        stock.start_conductor(cell)
    for host, cell in HOSTS.items():
        stock.start_compute(host, cell)
    until(lambda: admin.stocked_nodes() == HOSTS.keys())
    stock.manage("cell_v2", "discover_hosts")
    until(stock.count_schedulers)
    return placement, scheduler


def flavor_with(admin, extra_specs):
    flavor = admin.flavor(1)
    admin.compute("POST", f"/flavors/{flavor}/os-extra_specs", {"extra_specs": extra_specs})
    return flavor


def shadows_queues(rabbitmq, stock):
    """Return the shadows' queues, each of which must be bounded."""
    vhost = stock._buses["cell1"].rpartition("/")[2]
    listed = rabbitmq.ctl("list_queues", "-p", vhost, "name", "arguments").splitlines()
    queues = [line for line in listed if line.startswith("kilonova-shadow.")]
    assert all("x-max-length" in line and "x-expires" in line for line in queues)
    return queues

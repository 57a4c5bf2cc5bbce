"""The steps of docs/beside-nova/switching.md, which must change nothing in Placement's API."""

import contextlib
import os

from .admin import until


class Switch:
    def __init__(self, services, stock, admin, database_url):
        self._services, self._stock, self._admin = services, stock, admin
        ours = services.config(
            kilonova_database={"connection": database_url},
            kilonova_api={"port": stock.placement_port},
            bridge={"poll_interval": 0.2},
        )
        self._files = ["--config-file", stock.nova_conf, "--config-file", ours]

    def from_the_first(self, driver="FakeDriverWithoutFakeNodes"):
        """Run a Nova with the hosts "a" and "b" on kilonova, and never on stock Placement."""
        stock = self._stock
        stock.create_schemas()
        stock.start_api()
        self._run("db", "sync", *self._files)
        self._services.start("api", *self._files)
        stock.start_conductor("cell1")  # which stops if Placement does not answer
        for host in "ab":
            stock.start_compute(host, "cell1", driver)
        for name in ("bridge", "scheduler"):
            self._services.start(name, *self._files)
        until(lambda: self._admin.stocked_nodes() == {"a", "b"})
        stock.manage("cell_v2", "discover_hosts")

    def start_stock(self):
        self._placement = self._stock.start_placement()
        until(lambda: self._admin.reaches(self._stock.placement_url))
        self._scheduler = self._stock.start_scheduler()

    def prepare(self):
        self._run("check", "--config-file", self._stock.nova_conf)
        self._run("db", "sync", *self._files)
        self._copy("copy-in")
        self._bridge = self._services.start("bridge", *self._files)

    def refusal(self, *command):
        """Return why a service does not start on Nova's bus."""
        done = self._services.run(*command, *self._files)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        return done.stderr

    @contextlib.contextmanager
    def discovering_hosts(self):
        """Have a bridge that runs nova-manage take over. It is costly, so a plain one follows."""
        discovery = self._services.config(scheduler={"discover_hosts_in_cells_interval": 2})
        path = {"PATH": f"{self._stock.bin}{os.pathsep}{os.environ['PATH']}"}
        self._replace_bridge("--config-file", discovery, env=path)
        yield
        self._replace_bridge()

    def _replace_bridge(self, *flags, env=None):
        assert self._bridge.stop() == 0
        self._bridge = self._services.start("bridge", *self._files, *flags, env=env)

    def to_kilonova(self, meanwhile):
        """Call ``meanwhile`` when no scheduler and no Placement runs, and return its result."""
        before = self._stop()
        result = meanwhile()
        self._copy("copy-in", "--overwrite")
        self._placement = self._services.start("api", *self._files)
        assert self._admin.books() == before
        self._scheduler = self._services.start("scheduler", *self._files)
        return result

    def to_stock(self):
        ours = (self._scheduler, self._placement, self._bridge)
        before = self._stop()
        self._bridge.stop()
        assert [each.wait() for each in ours] == [0, 0, 0]
        assert not any("ERROR" in each.output() for each in ours)
        self._copy("copy-out", "--overwrite")
        self.start_stock()
        assert self._admin.books() == before
        until(self._stock.count_schedulers)

    def _stop(self):
        self._scheduler.stop()
        until(lambda: self._stock.count_schedulers() == 0)
        books = self._admin.books()
        self._placement.stop()
        return books

    def _copy(self, *how):
        self._run("placement", *how, "--placement-config", self._stock.placement_conf, *self._files)

    def _run(self, *arguments):
        done = self._services.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr

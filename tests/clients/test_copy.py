"""Copies between real stock Placement and a running cloud, judged by what the two APIs show."""

import contextlib
import json
from dataclasses import dataclass, replace

import httpx
import pytest
import sqlalchemy as sa
from kilonova.bridge.placement_copy import OurSide, StockSide
from kilonova.bridge.placement_copy.following import PlacementFollower
from kilonova.bridge.placement_copy.writing import Rewrite
from kilonova.cli.arguments import parser
from kilonova.cli.commands.placement import copy_between
from kilonova.objects.errors import Conflict, KilonovaError, NoValidHost
from kilonova.providers.host import Host
from kilonova.settings import SettingsError
from kilonova.store.audit.checks import audit
from kilonova.store.engine.database import Database
from kilonova.store.engine.dialects import DatabaseAddress
from kilonova.store.placement.contents import no_progress

from tests.conftest import new_database
from tests.support.api import api_of, at
from tests.support.clouds import cloud_of, flavor, host, new_uuid

from .stock_placement import StockPlacement

pytest.importorskip("placement")

NODE, FULL, GPU, NIC, POOL, ZONE, SERVER, MOVE, OLD, BIG = (new_uuid() for _ in range(10))
MACHINE = {"VCPU": {"total": 8, "allocation_ratio": 1.1, "reserved": 1, "max_unit": 6}}


class Client:
    """Either Placement API."""

    def __init__(self, http, prefix=""):
        self._http, self._prefix = http, prefix

    async def ask(self, method, path, body=None, version="1.39"):
        headers = at(f"placement {version}")
        reply = await self._http.request(method, self._prefix + path, json=body, headers=headers)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    async def add(self, uuid, name, parent=None, **parts):
        body = {"uuid": uuid, "name": name, "parent_provider_uuid": parent}
        await self.ask("POST", "/resource_providers", body)
        await self.put(uuid, **parts)

    async def put(self, uuid, **parts):
        path = f"/resource_providers/{uuid}"
        for part, value in parts.items():
            body = {"resource_provider_generation": (await self.ask("GET", path))["generation"]}
            await self.ask("PUT", f"{path}/{part}", body | {part: value})

    async def rename(self, uuid, name, **more):
        await self.ask("PUT", f"/resource_providers/{uuid}", {"name": name, **more})

    async def claim(self, uuid, held, kind="INSTANCE", project="tenant"):
        path = f"/allocations/{uuid}"
        body = {
            "consumer_generation": (await self.ask("GET", path)).get("consumer_generation"),
            "allocations": {provider: {"resources": held[provider]} for provider in held},
            "project_id": project,
            "user_id": "rené",
        }
        typed = {"consumer_type": kind} if kind else {}
        await self.ask("PUT", path, body | typed, "1.39" if kind else "1.37")

    async def everything(self):
        seen = {}
        for provider in (await self.ask("GET", "/resource_providers"))["resource_providers"]:
            del provider["links"]
            for part in ("inventories", "traits", "aggregates", "usages", "allocations"):
                value = (await self.ask("GET", f"/resource_providers/{provider['uuid']}/{part}"))[
                    part
                ]
                provider[part] = sorted(value) if isinstance(value, list) else value
            seen[provider["uuid"]] = provider
            for uuid in provider["allocations"]:
                seen[uuid] = await self.ask("GET", f"/allocations/{uuid}")
        seen["traits"] = sorted(
            (await self.ask("GET", "/traits?name=startswith:CUSTOM_"))["traits"]
        )
        classes = (await self.ask("GET", "/resource_classes"))["resource_classes"]
        seen["classes"] = sorted(each["name"] for each in classes)
        return seen

    async def populate(self):
        for path in ("traits/CUSTOM_FAST", "traits/CUSTOM_IDLE", "resource_classes/CUSTOM_PORT"):
            await self.ask("PUT", f"/{path}")
        await self.add(NODE, "nœud", inventories=MACHINE, traits=["CUSTOM_FAST"], aggregates=[ZONE])
        await self.add(GPU, "gpu", NODE, inventories={"VGPU": {"total": 4, "step_size": 2}})
        await self.add(NIC, "nic'; --", GPU, inventories={"CUSTOM_PORT": {"total": 2}})
        await self.add(FULL, "full", inventories=MACHINE)
        shares = {"traits": ["MISC_SHARES_VIA_AGGREGATE"], "aggregates": [ZONE]}
        await self.add(POOL, "ceph", inventories={"DISK_GB": {"total": 99}}, **shares)
        for vcpus in (1, 2, 3):
            await self.claim(
                SERVER, {NODE: {"VCPU": vcpus}, GPU: {"VGPU": 2}, POOL: {"DISK_GB": 9}}
            )
        await self.claim(MOVE, {NODE: {"VCPU": 1}}, "MIGRATION", project="other")
        await self.claim(OLD, {NIC: {"CUSTOM_PORT": 1}}, kind=None)
        await self.claim(BIG, {FULL: {"VCPU": 6}})
        await self.put(FULL, inventories={"VCPU": {"total": 2}})  # now over its capacity


@dataclass
class Both:
    server: StockPlacement
    stock: Client
    cloud: object
    ours: Client
    capsys: object

    async def copy(self, action, *flags, config=None):
        words = ["placement", action, f"--placement-config={config or self.server.config}"]
        self.capsys.readouterr()
        code = await copy_between(
            parser().parse_args([*words, "--json", *flags]), self.cloud.settings
        )
        report = json.loads(self.capsys.readouterr().out)
        assert code == (report["outcome"] not in ("equal", "copied"))
        return report

    async def outcome(self, action, *flags):
        return (await self.copy(action, *flags))["outcome"]

    async def agree(self):
        assert await self.ours.everything() == await self.stock.everything()
        assert await audit(self.cloud.store) == []

    def sql(self, *statements):
        engine = sa.create_engine(self.server.database_url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)


@pytest.fixture(scope="module")
def placement_on(running_server):
    servers = {}
    with contextlib.ExitStack() as stack:

        def running(kind):
            if kind not in servers:
                url = None if kind == "sqlite" else new_database(running_server, kind)
                servers[kind] = stack.enter_context(StockPlacement(url))
            return servers[kind], None if kind == "sqlite" else new_database(running_server, kind)

        yield running


@pytest.fixture
async def both(request, placement_on, tmp_path, capsys):
    """Stock Placement with claims in it, and an empty cloud on the same kind of database."""
    server, url = placement_on(getattr(request, "param", "sqlite"))
    async with (
        httpx.AsyncClient(
            base_url=server.url, headers={"X-Auth-Token": "admin"}, trust_env=False, timeout=60
        ) as http,
        cloud_of(tmp_path, database={"connection": url}) as cloud,
        api_of(cloud) as api,
    ):
        both = Both(server, Client(http), cloud, Client(api.admin, "/placement"), capsys)
        empty(both)
        await both.stock.populate()
        yield both


def lose_commits(monkeypatch, meanwhile=None):
    """Have each transaction run again after its commit, as it does when that goes unconfirmed."""
    write = Database.write

    async def twice(database, work, **options):
        await write(database, work, **options)
        if meanwhile:
            monkeypatch.undo()
            await meanwhile()
        return await write(database, work, **options)

    monkeypatch.setattr(Database, "write", twice)


def empty(both):
    parts = ("traits", "aggregates")
    both.sql(
        *(f"DELETE FROM resource_provider_{part}" for part in parts),
        *(f"DELETE FROM {table}" for table in ("allocations", "consumers", "inventories")),
        "UPDATE resource_providers SET parent_provider_id = NULL, root_provider_id = NULL",
        "DELETE FROM resource_providers",
        "DELETE FROM traits WHERE substr(name, 1, 7) = 'CUSTOM_'",
        "DELETE FROM resource_classes WHERE id >= 10000",
    )


@dataclass(frozen=True)
class Link:
    """Give a tree to a host, as the bridge does."""

    root_uuid: str
    host: Host

    def declare(self, needs):
        needs.trees.add(self.root_uuid)

    def apply(self, unit):
        unit.hosts.put(self.host)
        for provider in unit.providers.where("root_uuid", self.root_uuid):
            unit.providers.put(replace(provider, host_uuid=self.host.uuid))


async def rearrange(api):
    """Every kind of change, in the orders that a database's constraints like least."""
    await api.ask("PUT", "/traits/CUSTOM_NEW")
    await api.ask("PUT", "/resource_classes/CUSTOM_NEW")
    await api.ask("DELETE", f"/allocations/{OLD}")
    await api.ask("DELETE", f"/resource_providers/{NIC}")
    await api.ask("DELETE", "/resource_classes/CUSTOM_PORT")
    await api.ask("DELETE", "/traits/CUSTOM_IDLE")
    await api.add(fresh := new_uuid(), "nic'; --", NODE, inventories={"CUSTOM_NEW": {"total": 1}})
    await api.rename(FULL, "aside")
    await api.rename(POOL, "full")
    await api.rename(FULL, "ceph")
    await api.rename(GPU, "gpu", parent_provider_uuid=fresh)
    await api.put(NODE, traits=["CUSTOM_NEW", "HW_CPU_X86_AVX2"], aggregates=[new_uuid()])
    await api.put(POOL, inventories={"DISK_GB": {"total": 5, "allocation_ratio": 1.25}})
    await api.claim(MOVE, {NODE: {"VCPU": 2}}, "BACKUP", project="third")
    await api.claim(new_uuid(), {fresh: {"CUSTOM_NEW": 1}})


@pytest.mark.parametrize("both", ["mariadb", "sqlite"], indirect=True)
async def test_everything_survives_the_way_in_and_the_way_back(both):
    assert await both.ours.ask("GET", "/resource_providers") == {"resource_providers": []}
    assert await both.outcome("copy-in", "--dry-run") == "different"
    report = await both.copy("copy-in")
    assert (report["outcome"], report["added"]) == ("copied", 12)
    assert report["counts"] == {"providers": 5, "consumers": 4, "traits": 2, "resource_classes": 1}
    await both.agree()
    assert [await both.outcome(way) for way in ("copy-in", "copy-out")] == ["equal", "equal"]

    await rearrange(both.ours)
    untouched = await both.stock.everything()
    assert await both.outcome("copy-out") == "refused"
    assert await both.stock.everything() == untouched
    assert await both.outcome("copy-out", "--overwrite") == "copied"
    await both.agree()

    empty(both)
    assert await both.outcome("copy-out") == "copied"
    for api in (both.stock, both.ours):  # each carries on from the same generations
        await api.claim(SERVER, {NODE: {"VCPU": 1}})
        await api.ask("PUT", "/resource_classes/CUSTOM_LATER")
    await both.agree()


@pytest.mark.parametrize("both", ["mariadb"], indirect=True)
async def test_second_copy_in_needs_the_flag_and_keeps_hosts_and_reaches_the_scheduler(both):
    await both.copy("copy-in")
    await both.cloud.store.write(Link(NODE, Host(new_uuid(), "compute")))
    await rearrange(both.stock)

    untouched, report = await both.ours.everything(), await both.copy("copy-in")
    assert report["outcome"] == "refused"
    assert await both.ours.everything() == untouched
    listed = {each["key"]: (each["change"], each["detail"]) for each in report["differences"]}
    assert listed.keys() == {NODE, FULL, GPU, NIC, POOL, MOVE, OLD, "CUSTOM_IDLE", "CUSTOM_PORT"}
    assert listed[NIC] == ("remove", "nic'; --")
    assert listed[MOVE] == (
        "change",
        "project_id other -> third; type MIGRATION -> BACKUP; generation 1 -> 2; "
        f"allocations {NODE} VCPU 1 -> 2",
    )
    wanted = flavor(2, 0, 0, {"trait:CUSTOM_NEW": "required", "resources:VGPU": "2"})
    with pytest.raises(NoValidHost):
        await both.cloud.place(wanted)

    assert await both.outcome("copy-in", "--overwrite") == "copied"
    await both.agree()
    assert await both.cloud.place(wanted) == "compute"
    with pytest.raises(NoValidHost):
        await both.cloud.place(flavor(1, 0, 0))
    live = await both.ours.everything()
    with pytest.raises(Conflict, match="still making claims"):
        await both.copy("copy-in", "--overwrite")
    assert await both.ours.everything() == live

    await both.ours.put(FULL, inventories={"VCPU": {"total": 9, "allocation_ratio": 1 / 3}})
    await both.ours.rename(FULL, "FULL")  # which Placement's tables take for the same as "full"
    with pytest.raises(KilonovaError, match="Duplicate entry"):
        await both.copy("copy-out", "--overwrite")
    await both.ours.rename(FULL, "ceph")
    assert await both.outcome("copy-out", "--overwrite") == "copied"
    stored = await both.stock.ask("GET", f"/resource_providers/{FULL}/inventories/VCPU")
    assert stored["allocation_ratio"] == 0.333333


@pytest.mark.parametrize("both", ["mariadb"], indirect=True)
async def test_follower_copies_every_kind_of_change_and_names_new_claims(both, monkeypatch):
    store, stopped = both.cloud.store, []

    async def check(connection):
        if stopped:
            raise Conflict("stopped")

    database = Database(both.cloud.settings, DatabaseAddress.of(both.server.database_url, "test"))
    follower = PlacementFollower(
        StockSide(database, no_progress), OurSide(store, no_progress), check
    )
    assert (await follower.start())["consumers"] == 4
    assert await follower.poll() == {}
    await rearrange(both.stock)
    await both.stock.rename(GPU, "gpu", parent_provider_uuid=FULL)  # with its consumer
    assert len(await follower.poll()) == 2
    await both.agree()

    await both.stock.ask("DELETE", f"/allocations/{SERVER}")  # neither raises a generation
    await both.stock.ask("PUT", f"/resource_providers/{FULL}/aggregates", [new_uuid()], "1.1")
    await both.stock.claim(MOVE, {NODE: {"VCPU": 2}, POOL: {"DISK_GB": 1}}, "BACKUP")
    stopped.append(True)
    with pytest.raises(Conflict, match="stopped"):
        await follower.poll()
    stopped.clear()
    lose_commits(monkeypatch)
    assert await follower.poll() == {MOVE: {POOL: {"DISK_GB": 1}}}
    await both.agree()

    await store.write(Link(NODE, Host(new_uuid(), "compute")))
    await both.cloud.place(flavor(1, 0, 0))
    with pytest.raises(Conflict, match="A kilonova scheduler made the claim"):
        await follower.start()
    await database.close()


@pytest.mark.parametrize("both", ["mariadb"], indirect=True)
async def test_only_consumers_that_differ_are_read_and_swapped_amounts_differ(both, monkeypatch):
    await both.copy("copy-in")
    read, original = [], StockSide.read_consumers

    async def noting(connection, uuids):
        read.extend(uuids)
        return await original(connection, uuids)

    monkeypatch.setattr(StockSide, "read_consumers", staticmethod(noting))
    assert (await both.outcome("copy-in"), read) == ("equal", [])
    both.sql(f"UPDATE allocations SET used = 12 - used WHERE consumer_id = '{SERVER}' AND used > 2")
    assert (await both.outcome("copy-in", "--overwrite"), read) == ("copied", [SERVER])


async def test_writers_and_interruptions_are_noticed_and_a_second_run_finishes(both, monkeypatch):
    @contextlib.contextmanager
    def meddling(kind, method, *, before=None, after=None):
        original = getattr(kind, method)

        async def wrapped(*arguments):
            before and await before()
            await original(*arguments)
            after and await after()

        with monkeypatch.context() as patch:
            patch.setattr(kind, method, wrapped)
            yield

    async def cut():
        raise KilonovaError("cut")

    with meddling(OurSide, "replace", after=lambda: both.stock.rename(FULL, "late")):
        report = await both.copy("copy-in")
    assert report["outcome"] == "source_changed"
    assert [each["detail"] for each in report["differences"]] == ["late: name full -> late"]
    with meddling(OurSide, "replace", after=lambda: both.ours.rename(FULL, "later")):
        assert await both.outcome("copy-in", "--overwrite") == "unverified"

    for way, side, api in (("copy-in", OurSide, both.ours), ("copy-out", StockSide, both.stock)):
        late = lambda api=api: api.claim(new_uuid(), {POOL: {"DISK_GB": 1}})  # noqa: E731
        with meddling(side, "replace", before=late), pytest.raises(Conflict, match="wrote to"):
            await both.copy(way, "--overwrite")
    untouched = await both.stock.everything()
    with meddling(Rewrite, "run", after=cut), pytest.raises(KilonovaError, match="cut"):
        await both.copy("copy-out", "--overwrite")
    assert await both.stock.everything() == untouched
    assert await both.outcome("copy-out", "--overwrite") == "copied"
    await both.agree()


async def test_copy_whose_commit_is_cut_reports_its_true_outcome(both, monkeypatch):
    lose_commits(monkeypatch, lambda: both.ours.rename(FULL, "late"))
    with pytest.raises(Conflict, match="may or may not be stored"):
        await both.copy("copy-in")
    lose_commits(monkeypatch)
    assert await both.outcome("copy-out", "--overwrite") == "copied"
    await both.stock.rename(FULL, "later")
    assert await both.outcome("copy-in", "--overwrite") == "copied"


async def test_what_cannot_be_copied_stops_with_the_reason(both, tmp_path):
    async def refused(reason, *words, **options):
        with pytest.raises((KilonovaError, SettingsError), match=reason) as raised:
            await both.copy(*words or ["copy-in"], **options)
        assert "hunter2" not in str(raised.value)

    await refused("would empty Placement", "copy-out", "--overwrite")
    for connection, reason in {
        "": "connection is not set",
        "connection = oracle://u:hunter2@h/d": r"line 2: \[placement_database\] connection: cannot",
        f"connection = sqlite:///{tmp_path}/none.db": "does not exist",
        f"connection = sqlite:///{tmp_path}/kilonova.db": "is not a Placement database",
    }.items():
        (config := tmp_path / "placement.conf").write_text(f"[placement_database]\n{connection}")
        await refused(reason, config=config)

    for edit, undo, reason in (
        ("alembic_version SET version_num =", ("'new'", "'a082b8bb98d0'"), 'revision "new"'),
        (
            "allocations SET resource_class_id =",
            ("resource_class_id + 500", "resource_class_id - 500"),
            "in resource_classes",
        ),
        ("inventories SET total =", ("-total", "-total"), "total must be a whole number"),
        ("consumers SET uuid =", ("'x' || uuid", "substr(uuid, 2)"), "no row in consumers"),
    ):
        both.sql(f"UPDATE {edit} {undo[0]}")
        await refused(reason)
        both.sql(f"UPDATE {edit} {undo[1]}")
    both.sql("UPDATE resource_providers SET parent_provider_id = id")
    await refused("its own ancestor")
    assert await both.ours.ask("GET", "/resource_providers") == {"resource_providers": []}


async def test_claims_of_our_own_servers_are_never_overwritten(both, tmp_path_factory):
    async with cloud_of(tmp_path_factory.mktemp("own"), host("a")) as both.cloud:
        await both.cloud.build()
        with pytest.raises(Conflict, match="kilonova's own conductor built"):
            await both.copy("copy-in", "--overwrite")
        assert await both.cloud.used() == {"a": 1}


def test_command_prints_the_differences_and_its_verdict(both, services):
    words = ["placement", "copy-in", "--placement-config", both.server.config]
    words += ["--state-dir", both.cloud.settings.default.state_path]
    assert "Copied and verified: 12 added" in services.run(*words).stdout
    both.sql("UPDATE resource_providers SET name = 'a\x1b[2J' WHERE name = 'full'")
    refused = services.run(*words)
    assert refused.returncode == 1
    assert refused.stdout.splitlines() == [
        rf"change  provider {FULL}  a\x1b[2J: name full -> a\x1b[2J",
        "Nothing was copied, as that would change 1 and remove 0 in the store. "
        "To allow it, add --overwrite.",
    ]

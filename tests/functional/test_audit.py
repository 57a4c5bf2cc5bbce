"""The audit finds each kind of corruption, and nothing else."""

import json
from argparse import Namespace
from dataclasses import dataclass, replace

import pytest
import sqlalchemy as sa
from kilonova.cli.commands.audit import audit as command
from kilonova.objects.messages.servers import Status
from kilonova.providers import Inventory
from kilonova.store import schema
from kilonova.store.allocations import ledger
from kilonova.store.audit.checks import audit
from kilonova.store.inventory import trees
from kilonova.store.records import Consumer

from tests.support.clouds import flavor, group, host, new_uuid
from tests.support.moving import begin, built_on, rest

servers = schema.servers
CORRUPTIONS = {
    "records 9 VCPU": ("usage", schema.usages.update().values(used={"VCPU": 9})),
    "records 1 builds": ("usage", schema.usages.update().values(io_ops=1)),
    "flavor asks for": ("claim", schema.allocations.update().values(amount=3)),
    "holds no claim": ("claim", schema.allocations.delete()),
    "not one of its host's": ("claim", servers.update().values(host_uuid=new_uuid())),
    "is DELETED": ("owner", servers.update().values(status=Status.DELETED, host_uuid=None)),
    "has no record": ("owner", servers.delete()),
    "no consumer": ("owner", schema.consumers.delete()),
    "no operation": ("operation", servers.update().values(status=Status.BUILD)),
}


async def corrupt(cloud, statement):
    await cloud.store.database.write(lambda connection: connection.execute(statement))


async def checks(cloud):
    return {fault.check for fault in await audit(cloud.store)}


@dataclass
class Edit:
    """Run ``change(books, node)`` on a node, with the claims on it in hand."""

    name: str
    change: object
    server: str = ""

    def declare(self, needs):
        needs.provider_names.add(self.name)
        needs.servers.add(self.server)

    def apply(self, unit):
        self.change(unit, unit.providers.first("name", self.name))


@pytest.mark.parametrize("words", CORRUPTIONS)
async def test_corruption_is_found(start, words):
    cloud = await start(host("a"))
    await rest(cloud, await built_on(cloud, "a"))
    check, statement = CORRUPTIONS[words]
    await corrupt(cloud, statement)
    assert any(f.check == check and words in f.message for f in await audit(cloud.store))


async def test_provider_that_shrank_is_no_fault_but_a_claim_past_capacity_is(start):
    def shrink(unit, node):
        smaller = {**node.inventories, "VCPU": Inventory(2)}
        trees.put_provider(unit, replace(node, inventories=smaller))

    def overcommit(unit, node):
        consumer = Consumer(new_uuid(), "p", "u", allocations={node.uuid: {"VCPU": 1}})
        ledger.allocate(unit, consumer, check=False)

    cloud = await start(host("a"))
    await built_on(cloud, "a", flavor(4))
    await cloud.place()  # another caller's claim
    await cloud.store.write(Edit("a", shrink))
    assert await checks(cloud) == set()
    await cloud.store.write(Edit("a", overcommit))
    [fault] = await audit(cloud.store)
    assert (fault.check, "1 VCPU past" in fault.message) == ("capacity", True)


@pytest.mark.parametrize(("policy", "second"), [("anti-affinity", "b"), ("affinity", "a")])
async def test_broken_group_policy_and_a_claim_on_the_wrong_host_are_found(start, policy, second):
    cloud = await start(host("a"), host("b"))
    members = group(policy)
    await built_on(cloud, "a", group=members)
    server = await built_on(cloud, second, group=members)

    def take_claim(unit, node):
        held = unit.consumers[server.uuid]
        ledger.allocate(
            unit, replace(held, allocations={node.uuid: next(iter(held.allocations.values()))})
        )

    await cloud.store.write(Edit("a" if second == "b" else "b", take_claim, server.uuid))
    assert await checks(cloud) == {"group", "claim"}


async def test_command_lists_a_migration_that_outlived_its_move(start, capsys):
    cloud = await start(host("a"), host("b"))
    server = await built_on(cloud, "a")
    migration = await begin(cloud, "migrate", server)
    await rest(cloud, server)
    assert await command(Namespace(json=False), cloud.settings) == 0
    assert capsys.readouterr().out == "The books are in order.\n"
    await corrupt(cloud, sa.delete(schema.operations))
    assert await command(Namespace(json=True), cloud.settings) == 1
    faults = json.loads(capsys.readouterr().out)["faults"]
    assert ("owner", migration) in [(fault["check"], fault["uuid"]) for fault in faults]


async def test_pci_devices_are_no_fault_up_to_the_number_that_the_flavor_asks_for(start):
    gpu, name = {"vendor_id": "10de", "product_id": "2236"}, "CUSTOM_PCI_10DE_2236"
    hosts = host("h{n}", count=2, pci_pools=[{**gpu, "count": 4}])
    cloud = await start(hosts, pci={"alias": [{"name": "gpu", **gpu}]})
    [server] = await cloud.build(flavor(specs={"pci_passthrough:alias": "gpu:2"}))
    await begin(cloud, "migrate", server)
    await rest(cloud, server)
    assert await cloud.used(name) == {"h0": 2, "h1": 2}
    devices = schema.allocations.c.resource_class == name
    await corrupt(cloud, schema.allocations.update().where(devices).values(amount=3))
    assert "claim" in await checks(cloud)


async def test_fleet_files_server_holds_what_its_extra_specs_ask_for(start):
    specs = {"resources1:VGPU": "1", "resources2:VGPU": "1", "resources:VCPU": "0"}
    flavors = {"gpus": {"resources": {"VCPU": 1, "MEMORY_MB": 64}, "extra_specs": specs}}
    cards = [{"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 1}}]
    listed = host("a", children=cards, instances=[{"flavor": "gpus"}])
    cloud = await start(listed, fleet={"flavors": flavors})
    assert (await cloud.used("VGPU"), await cloud.used()) == ({"a_gpu0": 1, "a_gpu1": 1}, {})
    assert await checks(cloud) == set()

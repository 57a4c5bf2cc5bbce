"""Storing a fleet file's instances as servers, and its other consumers, with their claims."""

from ...objects.errors import Conflict
from ...objects.messages.servers import Status
from ...store.allocations import ledger
from ...store.engine.unit_of_work import UnitOfWork
from ...store.records import Consumer, Server
from ..model import Fleet, FleetConsumer, FleetInstance
from ..parsing.specs import request_spec


def add_server(unit: UnitOfWork, fleet: Fleet, instance: FleetInstance) -> None:
    """Store an instance as an active server, with a RequestSpec and its claim."""
    node = unit.providers[instance.node_uuid]
    if unit.servers.get(instance.uuid) or unit.consumers.get(instance.uuid):
        raise Conflict(f'The server {instance.uuid}, listed on "{node.name}", exists already.')
    owner, group = _owner(fleet, instance), instance.group
    flavor = fleet.flavors.get(instance.flavor or "")
    spec = request_spec(
        instance.flavor or instance.name,
        tuple(instance.resources.items()),
        tuple(flavor.extra_specs.items()) if flavor else (),
        group,
        instance.zone,
        *owner,
        instance.ports,
    )
    unit.servers.put(
        Server(
            instance.uuid,
            instance.name,
            *owner,
            Status.ACTIVE,
            spec,
            created_at=unit.now,
            updated_at=unit.now,
            host_uuid=node.host_uuid,
            node_uuid=node.uuid,
        )
    )
    group_uuid = group.uuid if group else None
    held = Consumer(instance.uuid, *owner, group_uuid, allocations=instance.allocations)
    _allocate(unit, fleet, held)


def add_consumer(unit: UnitOfWork, fleet: Fleet, consumer: FleetConsumer) -> None:
    """Store a consumer that holds allocations but is not one of our servers."""
    if unit.consumers.get(consumer.uuid):
        raise Conflict(f"The consumer {consumer.uuid} exists already.")
    owner = _owner(fleet, consumer)
    held = Consumer(consumer.uuid, *owner, type=consumer.type, allocations=consumer.allocations)
    _allocate(unit, fleet, held)


def _allocate(unit: UnitOfWork, fleet: Fleet, consumer: Consumer) -> None:
    for uuid, resources in consumer.allocations.items():
        provider = unit.providers.get(uuid)
        if provider is None or resources.keys() - provider.inventories.keys():
            raise Conflict(f"The provider {uuid} lacks what {consumer.uuid} is to hold there.")
    ledger.allocate(unit, consumer, check=not fleet.allow_overcommit)


def _owner(fleet: Fleet, owned: FleetInstance | FleetConsumer) -> tuple[str, str]:
    return owned.project_id or fleet.project_id, owned.user_id or fleet.user_id

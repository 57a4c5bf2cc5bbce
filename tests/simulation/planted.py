"""Faults to plant in the product, to show that the simulation finds each kind."""

from dataclasses import replace
from unittest import mock

from kilonova.providers.numa.pinning import NodePinnings
from kilonova.rpc import Context


def leak():
    """A move that ends keeps its claim on the source."""
    return mock.patch(
        "kilonova.conductor.operations.move_claims.release_source", lambda unit, migration: None
    )


def stall():
    """No conductor takes over an operation whose lease has run out."""
    return mock.patch("kilonova.conductor.operations.leases.TakeOver.apply", lambda self, unit: [])


def twice():
    """A source that hands its guest over does not stop it."""
    return mock.patch("kilonova.compute.drivers.fake.driver.FakeDriver.send_guest", _nothing)


def old_copy():
    """A host that returns during an evacuation leaves its old copy running."""
    return mock.patch("kilonova.compute.guests.Guests.halt", _nothing)


def second_agent():
    """A host is given to any agent that has its ``compute_id``."""
    return mock.patch("kilonova.rpc.context.Context.to_wire", _without_holder(Context.to_wire))


def over_quota():
    """A build is never refused for its project's quota."""
    return mock.patch("kilonova.store.servers.quotas.servers_allowed", lambda *asked: asked[-1])


def shared_cpus():
    """An agent pins each guest as if its host had no other."""
    pin = NodePinnings.pin
    return mock.patch.object(NodePinnings, "pin", lambda n, *a, **k: pin(n.holding([]), *a, **k))


def _without_holder(to_wire):
    return lambda context: to_wire(replace(context, holder=None))


async def _nothing(*args):
    pass

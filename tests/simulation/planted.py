"""Faults to plant in the product, to show that the simulation finds each kind."""

from unittest import mock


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


async def _nothing(*args):
    pass

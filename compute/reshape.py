"""How a driver asks to move inventory, and the allocations that it is then given to edit."""

from ..objects.errors import KilonovaError


class ReshapeNeeded(KilonovaError):
    """Inventory must move to another provider or class. Call again, with the allocations."""

    def __init__(self, message: str = "The driver must move inventory.") -> None:
        super().__init__(message)

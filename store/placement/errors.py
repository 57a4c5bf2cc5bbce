"""The refusals that Placement's clients tell apart, by a code in the answer."""

from ...objects.errors import Conflict, InvalidRequest


class NameTaken(Conflict):
    """Another provider has the name or the UUID."""


class InventoryInUse(Conflict):
    """A resource class would be taken from a provider that has allocations of it."""


class ProviderInUse(Conflict):
    """The provider has allocations."""


class ProviderHasChildren(Conflict):
    """The provider is a parent."""


class UnknownProvider(InvalidRequest):
    """A reshape names a provider that does not exist."""

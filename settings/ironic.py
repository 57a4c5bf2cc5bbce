"""The ironic driver's options."""

from .section import Section


class IronicSettings(Section):
    """The ironic driver."""

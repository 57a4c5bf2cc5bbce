"""The libvirt driver's options."""

from .section import Section


class LibvirtSettings(Section):
    """The libvirt driver."""

"""The driver for real guests, on a machine that libvirt manages. Start with ``driver``."""

from .driver import LibvirtDriver

__all__ = ["LibvirtDriver"]

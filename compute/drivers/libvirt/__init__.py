"""Real guests, on a machine that libvirt manages."""

from .driver import LibvirtDriver

__all__ = ["LibvirtDriver"]

"""Bare metal: one agent for the nodes of an ironic."""

from .driver import IronicDriver

__all__ = ["IronicDriver"]

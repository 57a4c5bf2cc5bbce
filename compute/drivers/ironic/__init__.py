"""The driver for bare metal: one agent manages the nodes of an ironic.

Start with ``driver``. It deploys nodes through ``provisioning``, which calls ironic's ``client``.
"""

from .driver import IronicDriver

__all__ = ["IronicDriver"]

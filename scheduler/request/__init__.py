"""Turning a call of ``select_destinations`` into what the scheduler works with.

Start with ``select_request``, which is the whole call. ``query`` has the constraints on one of its
instances. ``from_spec`` builds a Query, with ``pci`` and ``numa`` for devices and NUMA. ``neutron``
looks up the segments of routed networks.
"""

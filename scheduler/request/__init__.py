"""Turning a call of ``select_destinations`` into what the scheduler works with.

``select_request`` is the whole call, and ``query`` the constraints on one of its instances.
``from_spec`` builds a Query, with ``pci`` and ``numa`` for devices and NUMA.
"""

"""The records that kilonova's own services send each other. Nova knows none of them.

``servers`` has those of builds, moves and tasks, and is the place to start. ``diagnostics`` has the
results of explain, capacity, drain and tree, ``plans`` those of the other plans, and ``shadow`` a
shadow's. All hold plain dataclasses, and those that cross RPC change only with an RPC version.
``baremetal`` has the one versioned object, a bare metal node.
"""

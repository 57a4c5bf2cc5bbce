"""The records that kilonova's own services send each other. Nova knows none of them.

``servers`` has those of builds and moves, and is the place to start. ``diagnostics`` has the
results of explain, capacity, drain and tree. Both hold plain dataclasses, which change only with an
RPC version. ``baremetal`` has the one versioned object, a bare metal node.
"""

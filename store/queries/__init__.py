"""Queries that read many rows at once, for the APIs, the conductor and the diagnostics.

Callers pass plain values and typed filters, such as ``servers.ServerFilter``, and get records
back, so no SQL leaves the store. Only ``decisions`` also writes.

Start with ``servers``, which shows the pattern. ``paging`` and ``conditions`` hold the parts that
the other modules build their statements from.
"""

"""Queries that read many rows at once, for the APIs, the conductor and the diagnostics.

Callers pass plain values and typed filters, such as ``servers.ServerFilter``, and get records
back, so no SQL leaves the store. Only ``decisions`` also writes.

Start with ``servers``, which shows the pattern. ``listing`` reads a page of any list. ``paging``,
``conditions`` and ``attributes`` hold the parts that lists are described with.
"""

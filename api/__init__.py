"""The REST APIs, all served on one port.

``compute``, ``placement``, ``baremetal``, ``image`` and ``identity`` stand in for the OpenStack
APIs of those names. ``diagnostics`` and ``dashboard`` are kilonova's own, and ``common`` holds what
they all share. No module here writes SQL: lists come from ``store.queries``.

Start with ``app``, which says how a request reaches a handler.
"""

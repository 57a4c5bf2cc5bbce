"""Diagnostics, which run the real pipeline on a copy of the index, and claim nothing.

Start with ``service``, which gives each call a ``sandbox``. The calls are in ``explain``,
``capacity`` (with ``headroom`` and ``packing``), ``trees`` and ``planning``. ``scopes`` finds the
rows of a host, zone or aggregate. ``support`` tells ``kilonova check`` what would be refused.
"""

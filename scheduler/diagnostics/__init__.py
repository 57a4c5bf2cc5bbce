"""Diagnostics, which run the real pipeline on a copy of the index, and claim nothing.

Start with ``service``, which gives each call a ``sandbox``. The calls are in ``explain``,
``capacity`` (with ``headroom`` and ``packing``), ``trees`` and the plans. ``scopes`` finds the
rows of a host, zone or aggregate. ``support`` tells ``kilonova check`` what would be refused.

Plans are made by ``planner``, which moves one server at a time and can take moves back.
``residents`` reads the servers of a node, and ``eligibility`` says which moves each may make.

Each goal only chooses which server to move next, and which hosts to prefer: ``drain``, ``waves``,
``survival``, and the three of ``rebalance``, which are ``consolidate``, ``spread`` and
``make_room``. They measure hosts with ``loads``.
"""

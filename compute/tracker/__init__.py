"""Keeps the stored provider trees of a host in line with what its driver reports.

Start with ``tracker.ResourceTracker.report``. It fetches the stored providers (``push``), gives the
driver a tree for each node to edit (``nodes``), and sends the differences. ``reshape`` handles
inventory that moves, and ``inventories`` applies allocation ratios and reserves.
``provider_config`` adds what an operator's files list. ``numa`` reports cells and device pools, and
pins guests.
"""

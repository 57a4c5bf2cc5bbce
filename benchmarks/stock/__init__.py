"""Unmodified nova-scheduler and Placement. `inside` runs in their venv, the rest in ours.

Start with ``deployment``.
"""

"""The conductor's RPC methods, grouped by subject.

A method checks its arguments, makes one change in the store, and hands the steps that are then due
to the runner. Start with ``servers``.
"""

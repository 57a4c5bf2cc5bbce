"""Replays a trace of creates and deletes through the real pipeline, with no services.

Start at ``run.replay``. ``trace`` reads the file, and ``sizing`` finds the fewest hosts that serve
a trace.
"""

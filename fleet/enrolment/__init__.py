"""Writing a parsed fleet into the store, and reading back the hosts to simulate.

Start with ``enrol.py``.
"""

"""The notifications that the scheduler sends, in Nova's formats.

Start with ``notifier.py``, which sends them. ``payloads.py`` builds their contents.
"""

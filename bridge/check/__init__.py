"""Reading a Nova deployment for ``kilonova check``, which lists what kilonova would not support.

``options.py`` reads its nova.conf, and ``usage.py`` its databases. Start with ``runtime/check.py``,
which calls both.
"""

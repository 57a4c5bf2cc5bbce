"""Reading a Nova deployment for ``kilonova check``, which lists what kilonova would not support.

``options.py`` reads its nova.conf, ``usage.py`` its databases, and ``placement.py`` its hosts'
traits, which ``traits.py`` compares with flavors. Start with ``runtime/check.py``.
"""

"""What the Placement API reads from the store and writes to it.

Start with ``generations.py``, then ``providers.py`` and ``allocations.py``. ``contents.py`` and
``replacing.py`` are the store's half of a copy from or to a stock Placement.
"""

"""Reading Nova's API database and its cells' databases, in sessions that cannot write.

Start with ``readers.py``. A reader polls the tables of ``tables.py`` and ``nodes.py``, each with a
``TablePoller``.
"""

"""What an operator sees of a running process: its log, health checks and metrics.

Start with ``monitor.py``, which checks the broker and the database. ``listener.py`` serves the
results over HTTP, with those of ``metrics.py``. ``logs.py`` and ``trace.py`` write the log.
``bridge_watch.py`` warns when no bridge reports.
"""

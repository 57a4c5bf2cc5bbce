"""Assembles services from the other packages, and runs them until they are stopped.

Start with ``services.py``, which assembles one service for a process, and ``cloud.py``, which
assembles them all for ``kilonova up``. ``lifetime.py`` runs either until a signal comes.
``monitoring/`` has the log, the health checks and the metrics.
"""

SERVICES = ("api", "conductor", "scheduler", "compute")

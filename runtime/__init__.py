"""Assembles services from the other packages, and runs them until they are stopped.

Start with ``services.py``, which assembles one service for a process, and ``cloud.py``, which
assembles them all for ``kilonova up``. ``lifetime.py`` runs either until a signal comes.
``bus_guard.py`` keeps a service off a bus that has another database. ``check.py`` and ``shadow.py``
assemble the commands of those names. ``monitoring/`` has the log, health checks and metrics.
``garbage.py`` sets up Python's collector.
"""

SERVICES = ("api", "conductor", "scheduler", "compute")

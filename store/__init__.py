"""The SQL database, which is the only source of truth, and all code that reads or writes it.

Start with ``store.py``. A write is a small object, a ``Change``, that names the rows it needs and
then edits them in memory. The store commits the changes that are waiting in one transaction.

* ``schema.py`` has the tables, ``records.py`` their rows, and ``migrations/`` their history.
  ``columns.py`` has the types of their columns.
* ``feed.py`` tells schedulers what changed. ``liveness.py``, ``services.py`` and
  ``process_leases.py`` say what is running.
* ``engine/`` has connections, batching and the unit of work.
* ``allocations/`` has the rules for claims, and ``inventory/`` hosts, aggregates and providers.
* ``catalog/`` has flavors, images, server groups, key pairs and credentials.
* ``servers/`` has servers' details and addresses, and quotas.
* ``placement/`` serves the Placement API, and ``queries/`` the listings of the other APIs.
* ``audit/`` checks that all of these rows agree, and ``purge.py`` deletes old history.
"""

from .store import Store, open_store

__all__ = ["Store", "open_store"]

"""How the store talks to SQL: connections, dialects, batching and the unit of work.

Start with ``unit_of_work.py``, which defines the ``Change`` that the rest of the store is made of.
"""

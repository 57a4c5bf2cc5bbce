"""NUMA topologies, and fitting guests to them.

``topology`` holds the records, and ``fit`` fits one guest to one node. ``capacity`` is the column
of the index that says what each node has left.
"""

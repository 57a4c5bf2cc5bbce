"""NUMA topologies and pools of PCI devices, and fitting guests to them.

``topology`` and ``devices`` hold the records, and ``fit`` fits one guest to one node. ``capacity``
is the column of the index that says what each node has left. ``flavors`` and ``request`` read what
a guest asks for. ``cells`` and ``pinning`` name the CPUs, as our own agents must.
"""

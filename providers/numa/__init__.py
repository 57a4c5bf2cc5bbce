"""NUMA topologies and pools of PCI devices, and fitting guests to them.

Start with ``topology`` and ``devices``, which hold the records, and ``fit``, which fits one guest
to one node. ``capacity`` is the column of the index that says what each node has left. ``flavors``,
``request`` and ``aliases`` read what a guest asks for. ``cells`` and ``pinning`` name the CPUs, as
our own agents must, and ``nova_records`` reads those that Nova has named.
"""

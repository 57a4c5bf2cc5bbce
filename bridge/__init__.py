"""All that lets kilonova run beside a stock Nova, whose databases it only ever reads.

The bridge service mirrors what scheduling needs into the store. Start with ``service.py``. The
readers in ``nova_db/`` poll Nova's databases, ``state.py`` combines their rows, and ``sync.py``
writes the differences to the store. ``leader.py`` lets one bridge run at a time, and
``discovery.py`` has ``nova-manage`` map new hosts.

``check/`` finds what a deployment uses that kilonova lacks. ``placement_copy/`` copies a stock
Placement's database into the store, and back. ``shadow/`` watches a stock scheduler at work.
"""

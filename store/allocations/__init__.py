"""Claims on providers: the rules that they have to pass, and the totals that they add up to.

Start with ``ledger.py``, which every claim goes through. ``claims.py`` has the scheduler's changes,
and ``optimistic.py`` commits them in one round trip when it can. ``groups.py`` has the rules for
server groups.
"""

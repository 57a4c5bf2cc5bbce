"""Watching a stock scheduler at work, with no effect on it.

Start with ``service.py``, which joins the calls, Placement's claims and Nova's records, and hands
them to the judge in ``scheduler/shadow.py``. ``checks.py`` has what stops a shadow, and
``nova_records.py`` what it reads of Nova besides the bridge's mirror.
"""

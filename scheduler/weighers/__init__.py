"""Weighers: the rules that rank the hosts which pass the filters.

Start with ``base``. Every built-in weigher is listed in ``plugins.WEIGHERS``.
"""

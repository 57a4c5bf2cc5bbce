"""Filters: the rules that remove hosts. Each states its rule and its reason, and nothing else.

Start with ``base``. A filter that operators can enable by name is listed in ``plugins.FILTERS``.
One that always runs is added in ``Pipeline._every_filter``.
"""

"""The fleet in memory, as columns that NumPy can filter and rank.

Start with ``index``. It applies each ``delta`` from the feed to the records in ``forest``, and
derives its ``columns`` from them. ``hosts`` is the view that filters and weighers get, and
``masks`` rules out the trees that cannot meet a request.
"""

"""What every API shares: authentication, microversions, errors, paging and request types.

Start with ``middleware``, which every request passes through, and ``mount``, which says what an API
has to provide.
"""

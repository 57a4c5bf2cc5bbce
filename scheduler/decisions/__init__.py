"""Why each request got its answer.

``trace`` holds what was true when a request was decided, and ``refusal`` explains why no host would
do. ``log`` stores the traces for ``kilonova explain``.
"""

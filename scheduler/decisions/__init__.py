"""Why each request got its answer.

Start with ``trace``, which holds what was true when a request was decided. ``refusal`` explains why
no host would do, and ``log`` stores the traces for ``kilonova explain``.
"""

"""Fitting a request to providers, by the rules of Placement's ``GET /allocation_candidates``.

Start with ``trees``, which searches one tree or all of them. ``eligibility`` says which providers
may serve a request group, and ``problem`` restates one tree's choices as bit sets. ``backtracking``
walks through those choices by the moves in ``steps``, and ``bounds`` proves dead ends early.
"""

from .eligibility import meets_alone
from .trees import candidates, search, select_providers

__all__ = ["candidates", "meets_alone", "search", "select_providers"]

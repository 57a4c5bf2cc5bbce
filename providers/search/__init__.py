"""Fitting a request to providers, by the rules of Placement's ``GET /allocation_candidates``.

``eligibility`` says which providers may serve a demand. ``problem`` restates one tree's choices
as bit sets, ``backtracking`` walks through them, and ``bounds`` proves dead ends early. ``trees``
runs that for one tree, or for them all.
"""

from .eligibility import meets_alone
from .trees import candidates, search, select_providers

__all__ = ["candidates", "meets_alone", "search", "select_providers"]

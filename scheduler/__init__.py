"""The scheduler service: ``select_destinations``, from a RequestSpec to claimed hosts.

Read it in the order of a call:

- ``service`` receives the RPC call.
- ``request`` checks it, and turns the spec into a Query.
- ``loop`` gathers the waiting requests into a round, and commits their claims together.
  ``queues`` has projects take turns, and ``pace`` limits what one request takes of a round.
  ``parts`` splits a request that is too large for one commit.
- ``round`` serves those requests in order, and equal ones together.
- ``selector`` chooses each request's hosts from a ``ranking``. ``pipeline`` says which of the
  ``filters`` and ``weighers`` apply, and ``plugins`` loads the configured ones.
- ``reply`` builds the Selections.

``decisions`` records why each request got its answer, ``stats`` counts the answers, and
``diagnostics`` serves the operator's commands, such as ``explain``. ``replay`` runs a trace for
``kilonova simulate``, and ``shadow`` compares our decisions with a stock scheduler's.

The names that this module exports are public, for plugins.
"""

from .filters.base import Filter, Reason
from .request.query import Query
from .weighers.base import Weigher

__all__ = ["Filter", "Query", "Reason", "Weigher"]

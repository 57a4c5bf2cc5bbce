"""The ``limit`` and ``marker`` parameters, and the link to the next page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request

from ...store.queries.paging import Window
from .backend import base_url


@dataclass(frozen=True)
class Pager:
    """The page that a request asks for."""

    request: Request
    window: Window

    def next_path(self, items: Sequence[dict[str, Any]]) -> str | None:
        """Return the path and query of the next page, or None if this page is not full."""
        if not items or len(items) != self.window.limit:
            return None
        kept = [pair for pair in self.request.query_params.multi_items() if pair[0] != "marker"]
        query = urlencode([*kept, ("marker", items[-1]["id"])])
        return f"{quote(self.request.scope['path'])}?{query}"

    def page(self, name: str, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Return a page in the Compute API's format, with a link if another may follow."""
        if path := self.next_path(items):
            link = {"rel": "next", "href": base_url(self.request) + path}
            return {name: items, f"{name}_links": [link]}
        return {name: items}


async def _pager(
    request: Request, limit: Annotated[int | None, Query(ge=0)] = None, marker: str | None = None
) -> Pager:
    max_limit = request.app.state.backend.settings.kilonova_api.max_limit
    return Pager(request, Window(max_limit if limit is None else min(limit, max_limit), marker))


Paging = Annotated[Pager, Depends(_pager)]

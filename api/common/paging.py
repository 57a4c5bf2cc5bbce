"""The ``limit`` and ``marker`` parameters, and the link to the next page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from pydantic import BeforeValidator

from ...store.queries.paging import Window
from .backend import base_url


def _digits(value: object) -> object:
    if isinstance(value, str) and not (value.isascii() and value.isdigit()):
        raise ValueError("must be a whole number, and not negative")
    return value


Count = Annotated[int, BeforeValidator(_digits)]


@dataclass(frozen=True)
class Pager:
    """The page that a request asks for."""

    request: Request
    window: Window

    def next_path(self, marker: str) -> str:
        """Return the path and query of the page that follows a marker."""
        kept = [pair for pair in self.request.query_params.multi_items() if pair[0] != "marker"]
        return f"{quote(self.request.scope['path'])}?{urlencode([*kept, ('marker', marker)])}"

    def links(self, name: str, marker: str | None) -> dict[str, Any]:
        """Return the Compute API's link to the next page under a name, if there may be one."""
        if marker is None:
            return {}
        return {name: [{"rel": "next", "href": base_url(self.request) + self.next_path(marker)}]}

    def page(self, name: str, items: Sequence[object], marker: str | None) -> dict[str, Any]:
        """Return a page in the Compute API's usual format."""
        return {name: items, **self.links(f"{name}_links", marker)}


async def _pager(request: Request, limit: Count | None = None, marker: str | None = None) -> Pager:
    max_limit = request.app.state.backend.settings.kilonova_api.max_limit
    return Pager(request, Window(max_limit if limit is None else min(limit, max_limit), marker))


Paging = Annotated[Pager, Depends(_pager)]

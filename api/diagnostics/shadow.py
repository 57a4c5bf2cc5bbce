"""The route of a shadow's report. It is read from the store, so it outlasts the shadow."""

from typing import Annotated

from fastapi import APIRouter, Query

from ...objects.messages.shadow import ShadowReport, read_since
from ...store.queries import shadow
from ..common.backend import TheBackend

router = APIRouter()


@router.get("/shadow")
async def show_shadow_report(
    backend: TheBackend, since: Annotated[str | None, Query(max_length=64)] = None
) -> ShadowReport:
    """Show how kilonova's decisions compare with a stock scheduler's, since a time or an age."""
    store = backend.store
    return await shadow.report(store, 0.0 if since is None else read_since(since, store.clock()))

"""Tells FragmentationWeigher of the catalog's flavors, so that it keeps room for them unasked."""

import contextlib
from collections.abc import AsyncIterator

from ..objects import RequestSpec, read_spec
from ..objects.errors import InvalidRequest, NoValidHost
from ..rpc.periodic import every
from ..store import Store
from ..store.queries import catalog
from .pipeline import Pipeline
from .request.from_spec import query_for
from .weighers.fragmentation import MAX_SIZES

_READ_SECONDS = 10


@contextlib.asynccontextmanager
async def following_flavors(store: Store, pipeline: Pipeline) -> AsyncIterator[None]:
    """Read the flavors now, and again until the block ends, if the pipeline has a use for them."""
    known: list[object] = []

    async def read() -> None:
        records = await catalog.smallest_flavors(store, MAX_SIZES)
        for record in [each for each in records if each not in known]:
            with contextlib.suppress(InvalidRequest, NoValidHost):  # it can never be built
                spec = read_spec(RequestSpec(flavor=record.as_object()).obj_to_primitive())
                pipeline.expect([query_for(spec)])
        known[:] = records

    if pipeline.fragmentation is None:
        yield
        return
    await read()
    async with every(_READ_SECONDS, "Reading the flavors", read):
        yield

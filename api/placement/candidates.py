"""The handler for ``/allocation_candidates``."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from fastapi import Response

from ...concurrency import Throttle
from ...objects.errors import InvalidRequest
from ...providers.index.forest import Forest
from ...providers.provider import Provider
from ...providers.request.model import Candidate
from ...providers.search import search
from .call import Call
from .groups import QUERY, limit_of, request_of
from .parameters import check_names
from .routes import Routes
from .summaries import SummaryLayout, summaries
from .versions import Since

MAX_CANDIDATES = 100_000
SEARCH_SECONDS = 10
_CANDIDATES_PER_PAUSE = 256
_UNTHROTTLED_SECONDS = 0.1  # a longer search takes turns with the other long ones

route = Routes(Since.CANDIDATES)


def _listed(candidate: Candidate) -> object:
    pairs = candidate.allocations.items()
    return {"allocations": [{"resource_provider": {"uuid": u}, "resources": r} for u, r in pairs]}


def _keyed(candidate: Candidate) -> object:
    return {"allocations": {u: {"resources": r} for u, r in candidate.allocations.items()}}


def _mapped(candidate: Candidate) -> object:
    allocations = {u: {"resources": r} for u, r in candidate.allocations.items()}
    return {"allocations": allocations, "mappings": candidate.mappings}


_FORMS: Sequence[tuple[Since, Callable[[Candidate], object]]] = (
    (Since.MAPPINGS, _mapped),
    (Since.ALLOCATIONS_BY_PROVIDER, _keyed),
    (Since.CANDIDATES, _listed),
)


@route("GET /allocation_candidates", query=QUERY)
async def list_allocation_candidates(call: Call) -> Response:
    request = request_of(call)
    await check_names(call, request.groups, request.root_traits)
    nested = call.has(Since.NESTED_CANDIDATES)

    index = await call.shared.follower.current()
    structure = index.structure
    found = await _collect(search(index, request, limit_of(call), nested), call.shared.throttle)
    forest = index.forest
    if index.structure != structure:  # a provider may have gone while the search was paused
        found = [
            one for one in found if all(uuid in forest.providers for uuid in _provider_uuids([one]))
        ]

    form = next(form for since, form in _FORMS if call.has(since))
    layout = SummaryLayout(
        traits=call.has(Since.CANDIDATES_BY_TRAIT),
        ancestry=nested,
        classes=None if call.has(Since.ALL_CLASSES_IN_SUMMARIES) else frozenset(request.totals()),
    )
    providers = [forest.providers[uuid] for uuid in _provider_uuids(found)]
    shown = summaries(index, _whole_trees(forest, providers) if nested else providers, layout)
    return call.json_response(
        {"allocation_requests": list(map(form, found)), "provider_summaries": shown}
    )


async def _collect(results: Iterator[Candidate | None], throttle: Throttle) -> list[Candidate]:
    """Run a search to its end, letting other requests in at each pause."""
    found: list[Candidate] = []
    began = time.monotonic()
    for candidate in results:
        if candidate is not None:
            found.append(candidate)
            if len(found) > MAX_CANDIDATES:
                raise InvalidRequest(
                    f"There are more than {MAX_CANDIDATES} candidates. Give a limit within that."
                )
            if len(found) % _CANDIDATES_PER_PAUSE:
                continue
        if (elapsed := time.monotonic() - began) > SEARCH_SECONDS:
            raise InvalidRequest(
                f"The search was stopped after {SEARCH_SECONDS} seconds, with {len(found)} "
                "candidates found. Give a lower limit, or fewer groups."
            )
        await (throttle() if elapsed > _UNTHROTTLED_SECONDS else asyncio.sleep(0))
    return found


def _provider_uuids(candidates: Iterable[Candidate]) -> Iterable[str]:
    """Return the providers that candidates use.

    They are read from the mappings, which also name those that meet a group without resources.
    """
    return {uuid: None for one in candidates for uuids in one.mappings.values() for uuid in uuids}


def _whole_trees(forest: Forest, providers: Iterable[Provider]) -> list[Provider]:
    roots = {provider.root_uuid: None for provider in providers}
    return [member for root in roots for member in forest.trees[root].values()]

"""The request object that every Placement handler takes."""

from dataclasses import dataclass
from email.utils import formatdate
from typing import Any

import orjson
from fastapi import Request, Response
from starlette.datastructures import QueryParams

from ...concurrency import Throttle
from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...store import Store
from ...store.feed import Follower
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.holders import HolderReader
from ...store.placement.providers import no_such_provider
from ...store.placement.vocabulary import NameKind, Vocabulary
from ..common.backend import Backend, base_url
from ..common.errors import ApiError
from .media import JSON
from .policy import Policy
from .schemas import RequestSchema
from .versions import Since

PREFIX = "/placement"


class SharedState:
    """What all requests share: the policy, the store, its index, and trait and class names."""

    def __init__(self, backend: Backend) -> None:
        self.policy = Policy(backend.settings)
        self.store = store = backend.store
        self.follower = Follower(store.feed)
        self.holders = HolderReader(store.database)
        self.throttle = Throttle()  # for long searches for candidates
        self.traits = Vocabulary(NameKind.TRAIT, store, self.follower)
        self.classes = Vocabulary(NameKind.RESOURCE_CLASS, store, self.follower)


@dataclass(frozen=True, slots=True)
class Call:
    """One request: its microversion, its validated input, and the ways to respond to it."""

    request: Request
    minor: int
    shared: SharedState

    @property
    def store(self) -> Store:
        return self.shared.store

    def has(self, feature: Since) -> bool:
        """Return whether the request's microversion has a feature."""
        return self.minor >= feature

    def query(self, schema: RequestSchema) -> QueryParams:
        """Return the query parameters, once they are checked against a schema."""
        parameters = self.request.query_params
        # A handler may read the first value of a repeated parameter, or the last.
        first, last = dict(reversed(parameters.multi_items())), dict(parameters)
        for values in (last,) if first == last else (last, first):
            schema.check(values, self.minor, "Invalid query string parameters")
        return parameters

    async def content(self) -> bytes:
        """Return the raw body, or refuse it if its media type is not JSON."""
        content = await self.request.body()
        media_type = self.request.headers.get("Content-Type", "").partition(";")[0].strip()
        if content and not media_type:
            raise InvalidRequest(f"No media type: content-type header required, as {JSON}.")
        if media_type.lower() != JSON:
            shown = media_type[:64] or None
            raise ApiError(415, f"The media type {shown} is not supported, use {JSON}.")
        return content

    async def body(self, schema: RequestSchema) -> Any:
        """Return the parsed body, once it is checked against a schema."""
        try:
            value = orjson.loads(await self.content())
        except orjson.JSONDecodeError as error:
            raise InvalidRequest(f"Malformed JSON: {error}.") from None
        schema.check(value, self.minor, "JSON does not validate")
        return value

    async def provider(self, uuid: str) -> ProviderWithUsage:
        """Return a provider and its usage from the up-to-date index, or raise NotFound."""
        forest = (await self.shared.follower.current()).forest
        if (provider := forest.providers.get(canonical(uuid))) is None:
            raise no_such_provider(uuid)
        return ProviderWithUsage(provider, forest.usage(provider.uuid))

    def json_response(
        self, body: object, status: int = 200, location: str | None = None
    ) -> Response:
        headers = self._headers(location, dated=True)
        return Response(orjson.dumps(body), status, headers, JSON)

    def empty_response(
        self, status: int = 204, location: str | None = None, dated: bool = False
    ) -> Response:
        """Return a response with no body. ``dated`` adds the cache headers."""
        return Response(None, status, self._headers(location, dated))

    def _headers(self, location: str | None, dated: bool) -> dict[str, str]:
        headers = {}
        if location:
            headers["Location"] = base_url(self.request) + self.request.state.prefix + location
        if dated and self.has(Since.CACHE_HEADERS):
            now = formatdate(self.store.clock(), usegmt=True)
            headers |= {"Cache-Control": "no-cache", "Last-Modified": now}
        return headers

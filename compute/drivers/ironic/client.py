"""The Bare Metal REST API, as far as the driver uses it."""

import asyncio
import contextlib
import itertools
import json
import logging
import ssl
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import httpx
import pydantic

from ....objects.errors import Conflict, KilonovaError, NotFound, Unavailable
from ....settings import SettingsError
from ....settings.sections.ironic import IronicSettings
from .login import Access, login_for
from .node import IronicNode

M = TypeVar("M", bound=pydantic.BaseModel)

LOG = logging.getLogger(__name__)
_FIRST_PAUSE_SECONDS = 0.05
_MAX_FAULT_CHARACTERS = 500


class _NodePage(pydantic.BaseModel):
    nodes: list[IronicNode]
    next: str | None = None


class _Validation(pydantic.BaseModel):
    result: bool | None
    reason: str | None = None


class _Validations(pydantic.BaseModel):
    deploy: _Validation
    power: _Validation


class IronicClient:
    """Calls the Bare Metal API.

    It raises ``Unavailable`` whenever there is no valid answer, so that an outage is never taken
    for an empty list of nodes.
    """

    def __init__(self, options: IronicSettings, transport: httpx.AsyncBaseTransport | None) -> None:
        self._options = options
        self._login = login_for(options)
        trust = True if transport else _tls_context(options)  # a transport brings its own
        self._http = httpx.AsyncClient(transport=transport, timeout=options.timeout, verify=trust)
        self._version = "1.82" if options.shard else "1.46"  # the first with each filter
        self._fields = {"fields": ",".join(IronicNode.model_fields)}
        self._failing = False

    async def close(self) -> None:
        await self._http.aclose()

    async def nodes(self, **filters: str) -> list[IronicNode]:
        """Return every node that matches the filters, from all pages."""
        found: dict[str, IronicNode] = {}
        query = self._fields | filters
        while True:
            page = self._parse(_NodePage, await self._request("GET", "/nodes", params=query))
            if page.next and (not page.nodes or page.nodes[-1].uuid in found):
                raise self._outage("Ironic's list of nodes does not advance from page to page.")
            found |= {node.uuid: node for node in page.nodes}
            if not page.next:
                return list(found.values())
            # Behind a proxy the link may name another host, which must not be sent our token.
            query["marker"] = page.nodes[-1].uuid

    async def node(self, uuid: str) -> IronicNode:
        return self._parse(
            IronicNode, await self._request("GET", f"/nodes/{uuid}", params=self._fields)
        )

    async def faults(self, uuid: str) -> list[str]:
        """Return ironic's reasons why a node cannot be deployed."""
        validations = self._parse(
            _Validations, await self._request("GET", f"/nodes/{uuid}/validate")
        )
        return [f"{name}: {each.reason}" for name, each in validations if not each.result]

    async def patch(self, uuid: str, *operations: Mapping[str, object]) -> None:
        await self._request("PATCH", f"/nodes/{uuid}", json=operations)

    async def provision(self, uuid: str, target: str) -> None:
        """Ask ironic to start moving a node to a provision state."""
        await self._request("PUT", f"/nodes/{uuid}/states/provision", json={"target": target})

    def pauses(self) -> Iterator[float]:
        """Yield the seconds to wait between polls, growing to the configured interval.

        They are short at first, because fake hardware finishes at once.
        """
        longest = self._options.api_retry_interval
        yield from (min(_FIRST_PAUSE_SECONDS * 2**step, longest) for step in range(6))
        yield from itertools.repeat(longest)

    async def _request(self, method: str, path: str, **content: Any) -> httpx.Response:
        access = None
        try:
            async with asyncio.timeout(self._options.timeout):
                access = await self._login.access(self._http)
                response = await self._send(access, method, path, content)
                if response.status_code == httpx.codes.UNAUTHORIZED:
                    rejected, access = access, None
                    access = await self._login.access(self._http, rejected)
                    response = await self._send(access, method, path, content)
        except (httpx.HTTPError, TimeoutError) as error:
            place = f"ironic at {access.endpoint}" if access else "Keystone, to log in to ironic"
            raise self._outage(f"Cannot reach {place}: {type(error).__name__}.") from None
        if response.is_success:
            return response
        status = response.status_code
        problem = f"Ironic at {access.endpoint} answered {status} to {method} {path}"
        problem += f": {fault}" if (fault := _fault(response)) else "."
        # A 404 to a later page means that the last node of the one before has just been deleted.
        if status >= 500 or status == 429 or (status == 404 and "marker" in response.url.params):
            raise self._outage(problem)
        raise {404: NotFound, 409: Conflict}.get(status, KilonovaError)(problem)

    async def _send(
        self, access: Access, method: str, path: str, content: Mapping[str, Any]
    ) -> httpx.Response:
        headers = {"X-OpenStack-Ironic-API-Version": self._version, **access.headers}
        return await self._http.request(method, access.endpoint + path, headers=headers, **content)

    def _parse(self, shape: type[M], response: httpx.Response) -> M:
        try:
            parsed = shape.model_validate_json(response.content)
        except pydantic.ValidationError:
            place = response.url.copy_with(query=None)
            raise self._outage(f"{place} does not answer as the Bare Metal API does.") from None
        self._failing = False
        return parsed

    def _outage(self, problem: str) -> Unavailable:
        """Return the error for an outage, and log it if the outage has just begun."""
        if not self._failing:
            LOG.warning("%s", problem)
        self._failing = True
        return Unavailable(problem)


def _fault(response: httpx.Response) -> str:
    """Return the message in an error reply from ironic, or "" if there is none."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        fault = response.json()["error_message"]
        text = (json.loads(fault) if isinstance(fault, str) else fault)["faultstring"]
        return " ".join(str(text).split())[:_MAX_FAULT_CHARACTERS]
    return ""


def _tls_context(options: IronicSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.cafile)
        if options.certfile:
            context.load_cert_chain(options.certfile, options.keyfile)
    except OSError as error:
        raise SettingsError(f"[ironic] cafile, certfile or keyfile is unusable: {error}") from None
    if options.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context

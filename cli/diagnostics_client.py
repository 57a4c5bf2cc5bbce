"""The client of a running kilonova's diagnostics API."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import TypeVar

import pydantic

from ..objects.messages.diagnostics import MovedBy
from ..rpc.diagnostics import read_result
from .remote import NoSuchService, Remote, RemoteError, RemoteService, connect

A = TypeVar("A")

_COMPUTE, _PLACEMENT, _DIAGNOSTICS = "/compute/v2.1", "/placement", "/kilonova/v1"
MICROVERSION = "2.84"  # from which an action's events say why they failed


@dataclass(frozen=True)
class DiagnosticsClient:
    """A cloud's diagnostics API, and the Compute API of its catalog: kilonova's, or a Nova's."""

    compute: RemoteService
    diagnostics: RemoteService

    async def ask(self, shape: type[A], path: str, body: object = None, /, **asked: object) -> A:
        """Return the answer as a ``shape``. A body makes the request a POST."""
        method = "GET" if body is None else "POST"
        try:
            return read_result(shape, await self.diagnostics.request(method, path, body, asked))
        except pydantic.ValidationError:
            raise RemoteError(
                f"The answer from {self.diagnostics.url}{path} is not one that this release "
                "can read."
            ) from None

    def compute_for(self, moved_by: MovedBy) -> RemoteService:
        """Return the Compute API that makes a plan's moves, or refuse if the catalog lacks it."""
        own = self.diagnostics.url.removesuffix(_DIAGNOSTICS) + _COMPUTE
        if moved_by == "nova" and self.compute.url == own:
            raise RemoteError(
                f"These servers are Nova's, but this login's Compute API is kilonova's, at {own}. "
                "Nothing is applied from a shadow. After a switch, log in at Keystone, whose "
                "catalog has Nova's Compute API."
            )
        return self.compute


@contextlib.asynccontextmanager
async def open_diagnostics(name: str | None) -> AsyncIterator[DiagnosticsClient]:
    """Log in to the cloud of this name in clouds.yaml, or to the default one."""
    async with connect(name) as remote:
        compute = await remote.service("compute", MICROVERSION)
        yield DiagnosticsClient(compute, await _diagnostics_service(remote, compute))


async def _diagnostics_service(remote: Remote, compute: RemoteService) -> RemoteService:
    """Find the diagnostics API beside the Compute API or Placement, so that it needs no entry.

    Beside a Nova, only Placement is kilonova's.
    """
    urls = {compute.url: _COMPUTE}
    with contextlib.suppress(NoSuchService):
        urls[(await remote.service("placement")).url] = _PLACEMENT
    roots = [url.removesuffix(path) for url, path in urls.items() if url.endswith(path)]
    for root in dict.fromkeys(roots):
        service = replace(compute, kind="kilonova", url=root + _DIAGNOSTICS, microversion=None)
        if roots.count(root) == len(urls):
            return service
        try:
            await service.get("/decisions", limit=1)
        except RemoteError as error:
            if error.status != 404:
                raise
        else:
            return service
    raise RemoteError(
        f"The cloud {remote.name!r} is not a kilonova. To ask about it, copy it with "
        "`kilonova snapshot --output FILE`, and run `kilonova up --fleet FILE`."
    )

"""The client of a running kilonova's diagnostics API."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TypeVar

import pydantic

from ..rpc.diagnostics import read_result
from .remote import Remote, RemoteError, RemoteService, connect

A = TypeVar("A")

_COMPUTE, _DIAGNOSTICS = "/compute/v2.1", "/kilonova/v1"
MICROVERSION = "2.84"  # from which an action's events say why they failed


@dataclass(frozen=True)
class DiagnosticsClient:
    """A cloud's diagnostics API, and the Compute API that shares its port."""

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


@contextlib.asynccontextmanager
async def open_diagnostics(name: str | None) -> AsyncIterator[DiagnosticsClient]:
    """Log in to the cloud of this name in clouds.yaml, or to the default one."""
    async with connect(name) as remote:
        compute = await remote.service("compute", MICROVERSION)
        yield DiagnosticsClient(compute, _diagnostics_service(remote, compute))


def _diagnostics_service(remote: Remote, compute: RemoteService) -> RemoteService:
    """Find the diagnostics API from the Compute API, so that the catalog needs no entry."""
    if not compute.url.endswith(_COMPUTE):
        raise RemoteError(
            f"The cloud {remote.name!r} is not a kilonova. To ask about it, copy it with "
            "`kilonova snapshot --output FILE`, and run `kilonova up --fleet FILE`."
        )
    return RemoteService(
        remote.region, "kilonova", compute.url.removesuffix(_COMPUTE) + _DIAGNOSTICS
    )

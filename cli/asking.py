"""Putting a question to a running kilonova."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TypeVar

import pydantic

from ..rpc.diagnostics import read_answer
from .remote import Remote, RemoteError, RemoteService, connect

A = TypeVar("A")

_COMPUTE, _ANSWERS = "/compute/v2.1", "/kilonova/v1"
MICROVERSION = "2.84"  # from which an action's events say why they failed


@dataclass(frozen=True)
class DiagnosticsClient:
    compute: RemoteService
    answers: RemoteService

    async def ask(self, shape: type[A], path: str, body: object = None, /, **asked: object) -> A:
        method = "GET" if body is None else "POST"
        try:
            return read_answer(shape, await self.answers.request(method, path, body, asked))
        except pydantic.ValidationError:
            raise RemoteError(
                f"The answer from {self.answers.url}{path} is not one that this release can read."
            ) from None


@contextlib.asynccontextmanager
async def cloud_named(name: str | None) -> AsyncIterator[DiagnosticsClient]:
    async with connect(name) as remote:
        compute = await remote.service("compute", MICROVERSION)
        yield DiagnosticsClient(compute, _beside(remote, compute))


def _beside(remote: Remote, compute: RemoteService) -> RemoteService:
    """The answers share the Compute API's port, so no catalog needs an entry for them."""
    if not compute.url.endswith(_COMPUTE):
        raise RemoteError(
            f"The cloud {remote.name!r} is not a kilonova. To ask about it, copy it with "
            "`kilonova snapshot --output FILE`, and run `kilonova up --fleet FILE`."
        )
    return RemoteService(remote.region, "kilonova", compute.url.removesuffix(_COMPUTE) + _ANSWERS)

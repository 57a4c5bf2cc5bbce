"""The settings, store and RPC clients that handlers use."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from ...rpc import Transport
from ...rpc.conductor import ConductorAPI
from ...rpc.levels import Levels
from ...settings import Settings
from ...store import Store


@dataclass(frozen=True)
class Backend:
    """Everything outside the API that a handler may call."""

    settings: Settings
    store: Store
    transport: Transport
    levels: Levels
    conductor: ConductorAPI

    @classmethod
    def of(
        cls, settings: Settings, store: Store, transport: Transport, levels: Levels | None = None
    ) -> "Backend":
        """Build a backend, with a conductor client on the given transport."""
        levels = levels or Levels(settings)
        return cls(settings, store, transport, levels, ConductorAPI(transport, settings, levels))


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]


def base_url(request: Request) -> str:
    """Return the URL that the APIs' prefixes follow, with no slash at its end."""
    public: str | None = request.app.state.backend.settings.kilonova_api.public_url
    return (public or request.state.forwarded_url or str(request.base_url)).rstrip("/")

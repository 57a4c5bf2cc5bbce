"""Which RPC versions a process may send, while services of other releases are running."""

import logging
import re
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol, TypeVar

from ..settings import Settings, SettingsError
from .scheduler import SchedulerAPI

LOG = logging.getLogger(__name__)

KINDS = ("scheduler", "conductor", "compute")


@dataclass(frozen=True)
class Release:
    """The newest RPC version that each kind of service of one release takes."""

    name: str
    scheduler: str
    conductor: str
    compute: str


# By service version, which is the number that a service registers.
RELEASES = MappingProxyType(
    {
        1: Release("antares", scheduler="4.5", conductor="1.0", compute="1.0"),
        2: Release("betelgeuse", scheduler="4.5", conductor="1.1", compute="1.1"),
        3: Release("capella", scheduler="4.5", conductor="1.2", compute="1.2"),
    }
)
SERVICE_VERSION = max(RELEASES)


class CappedClient(Protocol):
    """An RPC client whose version cap can be set."""

    version_cap: str | None


C = TypeVar("C", bound=CappedClient)


class Levels:
    """One process's version caps: as configured, or else those of the oldest service registered."""

    def __init__(self, settings: Settings) -> None:
        self.oldest: Mapping[str, int] = {}
        self._clients: dict[str, weakref.WeakSet[CappedClient]] = {
            k: weakref.WeakSet() for k in KINDS
        }
        self._pinned: dict[str, str | None] = {}
        self.configure(settings)

    def __str__(self) -> str:
        return ", ".join(f"{kind} {self.cap(kind)}" for kind in KINDS)

    def cap(self, kind: str) -> str:
        """Return the highest RPC version that may be sent to this kind of service."""
        oldest = min(self.oldest.get(kind, SERVICE_VERSION), SERVICE_VERSION)
        automatic: str = getattr(RELEASES[oldest], kind)
        return self._pinned[kind] or automatic

    def govern(self, kind: str, client: C) -> C:
        """Keep a client's cap in step with these levels, for as long as the client lives."""
        self._clients[kind].add(client)
        client.version_cap = self.cap(kind)
        return client

    def configure(self, settings: Settings) -> None:
        """Apply ``[upgrade_levels]``. If any of it is wrong, nothing changes."""
        self._pinned = {kind: _pin(settings, kind) for kind in KINDS}
        self._apply()

    def learn(self, oldest: Mapping[str, int]) -> None:
        """Record the oldest registered service version of each kind, and update the caps."""
        before, self.oldest = str(self), oldest
        if str(self) != before:
            self._apply()
            LOG.info("The RPC versions to send are now: %s.", self)

    def meet(self, kind: str, version: int) -> None:
        """Record one service's version at once, without waiting for the next periodic read."""
        if version < self.oldest.get(kind, version + 1):
            self.learn({**self.oldest, kind: version})

    def _apply(self) -> None:
        for kind, clients in self._clients.items():
            for client in clients:
                client.version_cap = self.cap(kind)


def _pin(settings: Settings, kind: str) -> str | None:
    """Return the version that ``[upgrade_levels]`` pins for a service, or None for auto."""
    level: str = (getattr(settings.upgrade_levels, kind) or "auto").lower()
    if level == "auto":
        return None
    names = {release.name: getattr(release, kind) for release in RELEASES.values()}
    major = names[RELEASES[SERVICE_VERSION].name].partition(".")[0]
    if kind == "scheduler":
        names |= SchedulerAPI.ALIASES
    version: str = names.get(level, level)
    if re.fullmatch(rf"{major}\.[0-9]{{1,4}}", version):
        return version
    # In a nova.conf these two are about Nova's conductor and computes, which we never call.
    if kind != "scheduler" and (
        level in SchedulerAPI.ALIASES or re.fullmatch(r"[2-9]\.\d+", level)
    ):
        LOG.warning("[upgrade_levels] %s = %s is Nova's. kilonova uses auto.", kind, level)
        return None
    where = settings.origin("upgrade_levels", kind) or "[upgrade_levels]"
    raise SettingsError(
        f"{where}: {kind} is {level!r}. It must be auto, a version such as {major}.0, "
        f"or one of these releases: {', '.join(names)}."
    )

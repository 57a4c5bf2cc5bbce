"""The errors that cross RPC. Each is rebuilt at the caller from its name and its message."""

from typing import ClassVar


class KilonovaError(Exception):
    """A failure that is expected and explained: its text is fit to show to a person."""

    # A Nova caller rebuilds only the errors that claim to come from ``nova.exception``.
    wire_module: ClassVar[str] = "kilonova.objects.errors"

    def wire_kwargs(self) -> dict[str, object]:
        """Return the keyword arguments that a Nova caller passes to its class of this name."""
        return {}


class NoValidHost(KilonovaError):
    """No host can take the request. ``reason`` says which filters removed which hosts."""

    wire_module = "nova.exception"
    PREFIX = "No valid host was found. "

    def __init__(self, reason: str) -> None:
        self.reason = reason.removeprefix(self.PREFIX)
        super().__init__(self.PREFIX + self.reason)

    def wire_kwargs(self) -> dict[str, object]:
        return {"reason": self.reason, "code": 500}


class InvalidRequest(KilonovaError):
    """A message is malformed, or past a stated limit."""


class InvalidProvider(KilonovaError):
    """A provider, or a tree of them, breaks a rule. The message names the provider."""


class NotFound(KilonovaError):
    """The server, host or provider that was named does not exist."""


class Conflict(KilonovaError):
    """The change contradicts what is stored."""


class StaleGeneration(Conflict):
    """A provider changed after it was read. Read it again, and retry."""


class ClaimRefused(Conflict):
    """A claim would break a provider's capacity or unit sizes, or a group's policy."""


class Superseded(Conflict):
    """The operation has ended, or has a new epoch: work under the old epoch must stop."""


class OverQuota(Conflict):
    """The request would take a project past one of its limits."""


class Unavailable(KilonovaError):
    """A service or the database cannot take the work now. It is safe to ask again."""


class HostTaken(Unavailable):
    """Another agent holds the host. An agent too old to know this error keeps asking."""

    @classmethod
    def for_host(cls, name: str) -> "HostTaken":
        return cls(
            f'Another agent holds the host "{name}", and only one may. If this machine is a copy '
            "of that one, remove the file compute_id from its [DEFAULT] state_path, and give it a "
            "[DEFAULT] host of its own. If it replaces that one, stop the other agent."
        )

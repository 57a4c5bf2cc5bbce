"""The request context: who sent a message, and which request it belongs to."""

import uuid
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

from ..objects.errors import Unavailable

current_request_id: ContextVar[str | None] = ContextVar("current_request_id", default=None)
"""The request id of the message that the running task is handling, for log lines."""

MAX_ID_LENGTH = 255


def _new_request_id() -> str:
    return f"req-{uuid.uuid4()}"


@dataclass(frozen=True, slots=True)
class Context:
    """The part of Nova's request context that kilonova uses. It never holds a token."""

    request_id: str = field(default_factory=_new_request_id)
    user_id: str | None = None
    project_id: str | None = None
    is_admin: bool = False
    operation: str | None = None
    epoch: int | None = None
    msg_id: str | None = None
    """The id of the call being handled. A redelivered call has the same one."""
    holder: str | None = None
    """Which of the agents that have a host's ``compute_id`` is calling."""
    has_given_up: Callable[[], bool] | None = field(default=None, compare=False, repr=False)
    """Says whether the sender of the call being handled is known to have stopped waiting."""

    def check_caller(self) -> None:
        """Raise Unavailable if nobody waits for this call's answer any more."""
        if self.has_given_up and self.has_given_up():
            raise Unavailable("The call was dropped, because its caller's timeout has passed.")

    def to_wire(self) -> dict[str, Any]:
        """Return the keys that carry this context in a message."""
        keys: dict[str, Any] = {
            "_context_request_id": self.request_id,
            "_context_user_id": self.user_id,
            "_context_project_id": self.project_id,
            "_context_is_admin": self.is_admin,
        }
        if self.operation is not None:
            keys["_context_kilonova_operation"] = self.operation
        if self.epoch is not None:
            keys["_context_kilonova_epoch"] = self.epoch
        if self.holder is not None:
            keys["_context_kilonova_holder"] = self.holder
        return keys

    @classmethod
    def from_wire(
        cls, message: Mapping[str, Any], has_given_up: Callable[[], bool] | None = None
    ) -> Self:
        """Read a message's context, under the names of any release."""
        get = message.get
        epoch = get("_context_kilonova_epoch")
        return cls(
            request_id=_identifier(get("_context_request_id")) or _new_request_id(),
            user_id=_identifier(get("_context_user_id") or get("_context_user")),
            project_id=_identifier(get("_context_project_id") or get("_context_tenant")),
            is_admin=get("_context_is_admin") is True,
            operation=_identifier(get("_context_kilonova_operation")),
            epoch=epoch if type(epoch) is int else None,
            msg_id=_identifier(get("_msg_id")),
            holder=_identifier(get("_context_kilonova_holder")),
            has_given_up=has_given_up,
        )


def _identifier(value: object) -> str | None:
    # These reach log lines and database columns, so only short, printable text counts.
    if isinstance(value, str) and len(value) <= MAX_ID_LENGTH and value.isprintable():
        return value
    return None

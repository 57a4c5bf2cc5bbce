"""One action on a server, as its handler is given it."""

from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request
from pydantic import ValidationError

from ....objects.errors import InvalidRequest
from ....rpc import Context
from ....store.records import Server
from ...common.auth import Caller
from ...common.backend import Backend
from ...common.bodies import Body
from ...common.errors import ApiError, explain
from ...common.microversions import Version
from ..versions import before, check_fields

B = TypeVar("B", bound=Body)


@dataclass(frozen=True)
class ActionRequest:
    """One action on a server, with everything that its handler uses."""

    server: Server
    body: Any
    request: Request
    caller: Caller
    context: Context
    backend: Backend
    version: Version

    def read(self, model: type[B], *, old_only: tuple[str, int] | None = None, **spans: range) -> B:
        """Validate the action's arguments against a model and the request's microversion.

        ``old_only`` is a field that is required before a microversion, and refused from then on.
        ``spans`` gives the microversions at which other fields exist.
        """
        try:
            parsed = model.model_validate(self.body)
        except ValidationError as error:
            raise ApiError(400, explain(error)) from None
        if old_only:
            name, minor = old_only
            spans[name] = before(minor)
            if self.version.minor < minor and name not in self.body:
                raise InvalidRequest(f"{name} is required before microversion 2.{minor}.")
        check_fields(self.version, spans, self.body)
        if getattr(parsed, "force", False) and not self.body.get("host"):
            raise InvalidRequest("force needs a host.")
        return parsed

"""The caller of a request, the checks of its roles, and the dependencies that supply it."""

from dataclasses import dataclass
from typing import Annotated, Protocol

from fastapi import Depends, Request

from ...rpc import Context
from .errors import ApiError

TOKEN_HEADER, SERVICE_TOKEN_HEADER = "X-Auth-Token", "X-Service-Token"
ADMIN, MEMBER, READER, SERVICE = "admin", "member", "reader", "service"


@dataclass(frozen=True, slots=True)
class Caller:
    """The user, project and roles that a valid token stands for."""

    user_id: str
    project_id: str  # empty if the token is for the system, a domain, or nothing
    roles: frozenset[str]  # in lower case, with those that they imply
    # The rest is known only from Keystone, and matters only to Placement's policy.
    user_domain_id: str | None = None
    project_domain_id: str | None = None
    domain_id: str | None = None  # if the token is for a domain
    system_scope: str | None = None  # "all" if it is for the system
    is_admin_project: bool = True
    service: "Caller | None" = None  # whose X-Service-Token came with the token

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.roles

    def must_have(self, *roles: str) -> None:
        """Refuse with 403 unless the caller has one of the roles.

        As in Nova and Placement, only roles in a project count.
        """
        if not self.project_id:
            raise ApiError(403, "This needs a token that is scoped to a project.")
        if self.roles.isdisjoint(roles):
            raise ApiError(
                403, f"Policy does not allow this without the role {' or '.join(roles)}."
            )

    def may_see(self, project_id: str) -> bool:
        """Return whether the caller may see what belongs to a project."""
        return self.is_admin or project_id == self.project_id

    def must_be_admin(self, what: str = "do this") -> None:
        """Refuse with 403 unless the caller is an admin. ``what`` completes the message."""
        if not self.is_admin:
            raise ApiError(403, f"Only an admin may {what}.")


class TokenValidator(Protocol):
    """Finds the caller that a token stands for."""

    async def validate(self, token: str) -> Caller | None:
        """Return the token's caller, or None if the token is unknown or has expired."""


class TokenPairValidator(Protocol):
    """Finds the caller for whom a service sends a request."""

    async def validate(self, token: str, service_token: str) -> Caller | None:
        """Return the first token's caller, or None if the pair is not accepted."""


async def _any_user(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def require_role(request: Request) -> None:
    """Let admins and members through, and readers only for GET. A public route has no caller."""
    if caller := getattr(request.state, "caller", None):
        caller.must_have(ADMIN, MEMBER, *([READER] if request.method == "GET" else []))


async def require_admin(request: Request) -> Caller:
    caller = await _any_user(request)
    caller.must_be_admin()
    return caller


async def rpc_context(request: Request) -> Context:
    caller = await _any_user(request)
    return Context(request.state.request_id, caller.user_id, caller.project_id, caller.is_admin)


AnyUser = Annotated[Caller, Depends(_any_user)]
Admin = Annotated[Caller, Depends(require_admin)]
RpcContext = Annotated[Context, Depends(rpc_context)]

"""Requests that a service makes for a user, with its own token beside the user's."""

from dataclasses import replace

from ...settings.sections.keystone import KeystoneSettings
from ..common.auth import Caller, TokenValidator
from .keystone import Keystone


class ServiceTokens:
    """Checks a pair of tokens as keystonemiddleware does."""

    def __init__(
        self, tokens: TokenValidator, keystone: Keystone, options: KeystoneSettings
    ) -> None:
        self._tokens, self._keystone = tokens, keystone
        self._roles = frozenset(role.lower() for role in options.service_token_roles)
        self._role_required = options.service_token_roles_required

    async def validate(self, token: str, service_token: str) -> Caller | None:
        """Return the user, with the service as ``Caller.service``, or None if either is refused.

        With a token that has a service's role, the user's may have expired: a build or a move can
        outlast it. Keystone limits for how long, and still refuses one that was revoked.
        """
        if (service := await self._tokens.validate(service_token)) is None:
            return None
        has_role = not self._roles.isdisjoint(service.roles)
        if self._role_required and not has_role:
            return None
        caller = await self._tokens.validate(token)
        if caller is None and has_role:
            found = await self._keystone.check(token, allow_expired=True)
            caller = found[0] if found else None
        return replace(caller, service=service) if caller else None

"""Tokens that are checked without a query: a user and an expiry, signed with the store's key."""

import hmac
import uuid
from typing import Self

from ...settings.sections.api import User
from ...store.catalog import credentials
from ..common.auth import ADMIN, MEMBER, READER, SERVICE, Caller
from ..common.backend import Backend

_NAMESPACE = uuid.UUID("6b696c6f-6e6f-4661-8000-000000000002")


def user_id(name: str) -> str:
    """Return a built-in user's id, which is derived from the name."""
    return uuid.uuid5(_NAMESPACE, f"user:{name}").hex


def project_id(name: str) -> str:
    """Return a built-in project's id, which is derived from the name."""
    return uuid.uuid5(_NAMESPACE, f"project:{name}").hex


def roles_of(user: User) -> frozenset[str]:
    """Return a built-in user's roles.

    An admin also has ``service``: without Keystone, Nova logs in as an admin, and it needs that
    role to reshape.
    """
    return frozenset({MEMBER, READER, *((ADMIN, SERVICE) if user.is_admin else ())})


class Tokens:
    """Issues and validates the tokens of the built-in users.

    Roles come from the settings, so a user who is removed from them loses every token.
    """

    def __init__(self, backend: Backend, key: bytes) -> None:
        options = backend.settings.kilonova_api
        accounts = [] if backend.settings.keystone_authtoken.in_use else options.accounts
        self.users = {user_id(user.name): user for user in accounts}
        self._callers = {
            key: Caller(key, project_id(user.project), roles_of(user))
            for key, user in self.users.items()
        }
        self._key, self._clock, self._lifetime = key, backend.store.clock, options.token_lifetime

    @classmethod
    async def load(cls, backend: Backend) -> Self:
        """Load the signing key from the store, which creates it on first use."""
        return cls(backend, await backend.store.write(credentials.SigningKey()))

    def issue(self, user: User) -> tuple[str, float]:
        """Return a token, and when it expires."""
        expires_at = self._clock() + self._lifetime
        payload = f"{user_id(user.name)}_{expires_at:.3f}"
        return f"{payload}_{self._sign(payload)}", expires_at

    async def validate(self, token: str) -> Caller | None:
        payload, _, signature = token.rpartition("_")
        if not hmac.compare_digest(signature.encode(), self._sign(payload).encode()):
            return None
        user, _, expires_at = payload.partition("_")
        return self._callers.get(user) if self._clock() < float(expires_at) else None

    def keyed_hash(self, text: str) -> str:
        """Return a hash that is the same in every process, and that needs the key to compute."""
        return hmac.digest(self._key, text.encode(), "sha224").hex()

    def _sign(self, payload: str) -> str:
        return hmac.new(self._key, payload.encode(), "sha256").hexdigest()

"""Generating passwords, storing their hashes, and checking them."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...settings.sections.api import User
from ...store import Store
from ...store.catalog import credentials
from ..common.backend import Backend

_CONFIGURED = "configuration"
# A slow hash protects a password that a person chose. A generated one, of 192 random bits, is
# safe with a fast hash.
_COST_IF_CHOSEN, _COST_IF_GENERATED = 2**14, 2


@dataclass(frozen=True, slots=True)
class Credentials:
    """What a built-in user logs in with."""

    username: str
    password: str = field(repr=False)
    project_name: str


async def enrol_users(backend: Backend, holder: str, known: Mapping[str, str]) -> list[Credentials]:
    """Store a hash for every user, and return their passwords, starting with the admin's.

    ``holder`` names the place where generated passwords are kept. Each holder has passwords of its
    own, so that a new API process locks nobody out. ``known`` has those that the holder already
    keeps, and each is reused if it matches a stored hash.
    """
    store, enrolled = backend.store, []
    for user in backend.settings.kilonova_api.accounts:
        password = user.password or known.get(user.name)
        if not (password and await is_password(store, user, password)):
            password = user.password or secrets.token_hex(24)
            cost = _COST_IF_CHOSEN if user.password else _COST_IF_GENERATED
            hashed = await _hash(password, cost, secrets.token_hex(16))
            source = _CONFIGURED if user.password else holder
            await store.write(credentials.SetPassword(user.name, source, hashed))
        enrolled.append(Credentials(user.name, password, user.project))
    return enrolled


async def is_password(store: Store, user: User, password: str) -> bool:
    """Return whether a password is the user's.

    A configured password overrules the generated ones, and stops working when its option is
    removed.
    """
    for stored in await store.read(credentials.Passwords(user.name)):
        if (stored.source == _CONFIGURED) == bool(user.password):
            _, cost, salt, _ = stored.hashed.split("$")
            if hmac.compare_digest(stored.hashed, await _hash(password, int(cost), salt)):
                return True
    return False


async def _hash(password: str, cost: int, salt: str) -> str:
    digest = await asyncio.to_thread(
        hashlib.scrypt, password.encode(), salt=salt.encode(), n=cost, r=8, p=1, dklen=32
    )
    return f"scrypt${cost}${salt}${digest.hex()}"

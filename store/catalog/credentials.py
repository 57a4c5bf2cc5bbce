"""Hashes of passwords, and the key that signs tokens."""

import hashlib
import secrets
from dataclasses import dataclass

from .. import schema
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork


@dataclass(frozen=True, slots=True)
class PasswordRecord:
    id: str
    user_name: str
    source: str
    hashed: str


@dataclass(frozen=True, slots=True)
class Key:
    purpose: str
    secret: str


PASSWORDS = TableSpec(schema.passwords, PasswordRecord)
KEYS = TableSpec(schema.signing_keys, Key)


class SigningKey:
    """Return the key that every API process shares. The first to ask makes it."""

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(KEYS, "purpose", ["tokens"])

    def apply(self, unit: UnitOfWork) -> bytes:
        keys = unit.page(KEYS)
        key = keys.get("tokens") or keys.put(Key("tokens", secrets.token_hex(32)))
        return bytes.fromhex(key.secret)


@dataclass(frozen=True, slots=True)
class Passwords:
    user_name: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(PASSWORDS, "user_name", [self.user_name])

    def apply(self, unit: UnitOfWork) -> list[PasswordRecord]:
        return unit.page(PASSWORDS).where("user_name", self.user_name)


@dataclass(frozen=True, slots=True)
class SetPassword:
    """Replace the user's password from this source."""

    user_name: str
    source: str
    hashed: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(PASSWORDS, "user_name", [self.user_name])

    def apply(self, unit: UnitOfWork) -> None:
        key = hashlib.sha256(f"{self.user_name}:{self.source}".encode()).hexdigest()
        unit.page(PASSWORDS).put(
            PasswordRecord(key, self.user_name, self.source[-255:], self.hashed)
        )

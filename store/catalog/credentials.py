"""Hashes of passwords, and the key that signs tokens."""

import hashlib
import secrets
from dataclasses import dataclass

from .. import schema
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork


@dataclass(frozen=True, slots=True)
class PasswordRecord:
    """The hash of a user's password from one source."""

    id: str
    user_name: str
    source: str
    hashed: str


@dataclass(frozen=True, slots=True)
class Key:
    """A secret in hexadecimal, stored under its purpose."""

    purpose: str
    secret: str


PASSWORDS = TableSpec(schema.passwords, PasswordRecord)
KEYS = TableSpec(schema.signing_keys, Key)


class SigningKey:
    """Return the key that every API process shares. The first to ask makes it."""

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(KEYS, "purpose", ["tokens"])

    def apply(self, unit: UnitOfWork) -> bytes:
        keys = unit.row_set(KEYS)
        key = keys.get("tokens") or keys.put(Key("tokens", secrets.token_hex(32)))
        return bytes.fromhex(key.secret)


@dataclass(frozen=True, slots=True)
class Passwords:
    """Look up a user's password hashes from every source."""

    user_name: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(PASSWORDS, "user_name", [self.user_name])

    def apply(self, unit: UnitOfWork) -> list[PasswordRecord]:
        return unit.row_set(PASSWORDS).where("user_name", self.user_name)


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
        unit.row_set(PASSWORDS).put(
            PasswordRecord(key, self.user_name, self.source[-255:], self.hashed)
        )

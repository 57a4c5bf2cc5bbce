"""Users' public keys. A private key is never stored."""

import hashlib
from dataclasses import dataclass

from ...objects.errors import Conflict, NotFound
from .. import schema
from ..columns import to_json
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork
from ..servers import quotas


@dataclass(frozen=True, slots=True)
class KeyPair:
    """A stored public key. Its name is unique among its user's."""

    id: str
    user_id: str
    name: str
    type: str
    public_key: str
    fingerprint: str
    created_at: float


KEY_PAIRS = TableSpec(schema.key_pairs, KeyPair)


def key_pair_id(user_id: str, name: str) -> str:
    return hashlib.sha256(to_json([user_id, name]).encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class AddKeyPair:
    """Add a key pair, unless its name is taken, or its user has all that the project allows."""

    key_pair: KeyPair
    project_id: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(KEY_PAIRS, "user_id", [self.key_pair.user_id])
        quotas.declare_limits(prefetch, self.project_id)

    def apply(self, unit: UnitOfWork) -> None:
        rows, new = unit.row_set(KEY_PAIRS), self.key_pair
        if rows.get(new.id):
            raise Conflict(f'A key pair named "{new.name}" exists already.')
        rows.put(new)
        count = len(rows.where("user_id", new.user_id))
        quotas.check_count(unit, self.project_id, "key_pairs", count)


@dataclass(frozen=True, slots=True)
class GetKeyPair:
    """Look up a user's key pair by its name, or raise ``NotFound``."""

    user_id: str
    name: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(KEY_PAIRS, "id", [key_pair_id(self.user_id, self.name)])

    def apply(self, unit: UnitOfWork) -> KeyPair:
        if (found := unit.row_set(KEY_PAIRS).get(key_pair_id(self.user_id, self.name))) is None:
            raise NotFound(f'There is no key pair "{self.name[:255]}".')
        return found


class DeleteKeyPair(GetKeyPair):
    """Delete a user's key pair. The servers that name it keep the name."""

    def apply(self, unit: UnitOfWork) -> KeyPair:
        found = super().apply(unit)
        unit.row_set(KEY_PAIRS).delete(found.id)
        return found

"""``os-keypairs``: each user's public keys."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response
from pydantic import Field

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ...store.catalog.key_pairs import (
    AddKeyPair,
    DeleteKeyPair,
    GetKeyPair,
    KeyPair,
    key_pair_id,
)
from ...store.queries import catalog
from ...store.queries.paging import Window
from ..common.auth import AnyUser
from ..common.backend import TheBackend
from ..common.bodies import Body, Name
from ..common.microversions import Microversion, Version
from ..common.paging import Paging
from . import key_material
from .fields import number_of
from .history import precise_timestamp
from .versions import as_of, check_fields, since

router = APIRouter(prefix="/os-keypairs")

_FIELDS = {"type": since(2)}


class NewKeyPair(Body):
    """The fields of a new key pair. Without ``public_key``, one is generated."""

    name: Annotated[Name, Field(pattern=r"^[a-zA-Z0-9_ @.-]+$")]
    type: Literal["ssh", "x509"] = "ssh"
    public_key: Annotated[str, Field(max_length=65535)] | None = None
    user_id: Name | None = None


class CreateKeyPair(Body):
    """The body of a request to import or generate a key pair."""

    keypair: NewKeyPair


async def _owner(caller: AnyUser, version: Microversion, user_id: str | None = None) -> str:
    """Return the user whose key pairs are meant. From 2.10, an admin may name another."""
    if not user_id or user_id == caller.user_id:
        return caller.user_id
    check_fields(version, {"user_id": since(10)}, ["user_id"])
    caller.must_be_admin("use another user's key pairs")
    return user_id


Owner = Annotated[str, Depends(_owner)]


@router.get("")
async def list_key_pairs(
    owner: Owner, backend: TheBackend, version: Microversion, pager: Paging
) -> Json:
    window = pager.window if version >= (2, 35) else Window()
    found = await catalog.list_key_pairs(backend.store, owner, window)
    shown = [{"keypair": _summary(version, each)} for each in found.items]
    return pager.page("keypairs", shown, found.next_marker)


@router.post("", status_code=201)
async def create_key_pair(
    body: CreateKeyPair,
    response: Response,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
) -> Json:
    new, secret = body.keypair, {}
    check_fields(version, _FIELDS, new.model_fields_set)
    owner = await _owner(caller, version, new.user_id)
    if version < (2, 92) and {"@", "."} & set(new.name):
        raise InvalidRequest("A key pair's name may hold @ and . only from microversion 2.92.")
    if (public_key := new.public_key) is None:
        if version >= (2, 92):
            raise InvalidRequest("public_key is required from microversion 2.92.")
        secret["private_key"], public_key = await asyncio.to_thread(
            key_material.generate, new.type, owner
        )
    key_pair = KeyPair(
        key_pair_id(owner, new.name),
        owner,
        new.name,
        new.type,
        public_key,
        key_material.fingerprint(new.type, public_key),
        backend.store.clock(),
    )
    await backend.store.write(AddKeyPair(key_pair, caller.project_id))
    response.status_code = 201 if version >= (2, 2) else 200
    return {"keypair": _summary(version, key_pair) | {"user_id": owner, **secret}}


@router.get("/{name}")
async def show_key_pair(
    name: str, owner: Owner, backend: TheBackend, version: Microversion
) -> Json:
    found = await backend.store.read(GetKeyPair(owner, name))
    more = {
        "id": number_of(found.id),
        "user_id": found.user_id,
        "created_at": precise_timestamp(found.created_at),
        "updated_at": None,
        "deleted": False,
        "deleted_at": None,
    }
    return {"keypair": _summary(version, found) | more}


@router.delete("/{name}", status_code=204)
async def delete_key_pair(
    name: str, owner: Owner, backend: TheBackend, version: Microversion
) -> Response:
    await backend.store.write(DeleteKeyPair(owner, name))
    return Response(status_code=204 if version >= (2, 2) else 202)


def _summary(version: Version, key_pair: KeyPair) -> Json:
    names = ("name", "type", "public_key", "fingerprint")
    return as_of(version, _FIELDS, {name: getattr(key_pair, name) for name in names})

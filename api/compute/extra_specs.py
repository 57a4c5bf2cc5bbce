"""``os-extra_specs``: a flavor's extra specs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from ...objects.errors import InvalidRequest, NotFound
from ...objects.primitives import Json
from ...providers.names import check_resource_class, check_trait
from ...providers.provider import MAX_AMOUNT
from ...store import Store
from ...store.catalog.items import FLAVORS, Edit, FlavorRecord
from ..common.auth import Admin, AnyUser
from ..common.backend import TheBackend
from ..common.bodies import Body, Text
from .fields import MAX_KEYS, Amount, Key
from .flavors import visible_flavor

router = APIRouter(prefix="/flavors/{flavor_id}/os-extra_specs")

_PLACEMENT_KEY = re.compile(r"(resources|trait)[a-zA-Z0-9_-]{0,64}:(.*)")

Specs = Annotated[dict[Key, Text | Amount], Field(max_length=MAX_KEYS)]


class SetExtraSpecs(Body):
    """The extra specs to add to a flavor, or to change."""

    extra_specs: Specs


@router.get("")
async def list_extra_specs(flavor_id: str, caller: AnyUser, backend: TheBackend) -> Json:
    return {"extra_specs": (await visible_flavor(backend.store, caller, flavor_id)).extra_specs}


@router.post("")
async def set_extra_specs(
    flavor_id: str, body: SetExtraSpecs, _: Admin, backend: TheBackend
) -> Json:
    return {"extra_specs": await _set(backend.store, flavor_id, body.extra_specs)}


@router.get("/{key}")
async def show_extra_spec(flavor_id: str, key: str, caller: AnyUser, backend: TheBackend) -> Json:
    return {key: _value(await visible_flavor(backend.store, caller, flavor_id), key)}


@router.put("/{key}")
async def set_extra_spec(
    flavor_id: str, key: str, body: Specs, _: Admin, backend: TheBackend
) -> Json:
    if body.keys() != {key}:
        raise InvalidRequest("The body must hold the key that is in the URL, and no other.")
    return await _set(backend.store, flavor_id, body)


@router.delete("/{key}")
async def delete_extra_spec(flavor_id: str, key: str, _: Admin, backend: TheBackend) -> Response:
    def edit(flavor: FlavorRecord) -> FlavorRecord:
        _value(flavor, key)
        return replace(
            flavor, extra_specs={k: v for k, v in flavor.extra_specs.items() if k != key}
        )

    await backend.store.write(Edit(FLAVORS, flavor_id, edit))
    return Response()


async def _set(store: Store, flavor_id: str, given: Mapping[str, str | int]) -> dict[str, str]:
    specs = {key: str(value) for key, value in given.items()}
    for key, value in specs.items():
        try:
            _check(key, value)
        except ValueError as error:
            raise InvalidRequest(f'The extra spec "{key}" is invalid. {error}') from None

    def edit(flavor: FlavorRecord) -> FlavorRecord:
        if len(merged := {**flavor.extra_specs, **specs}) > MAX_KEYS:
            raise InvalidRequest(f"A flavor may have at most {MAX_KEYS} extra specs.")
        return replace(flavor, extra_specs=merged)

    await store.write(Edit(FLAVORS, flavor_id, edit))
    return specs


def _check(key: str, value: str) -> None:
    """Refuse a trait or resource spec that would make every build of the flavor fail."""
    if not (match := _PLACEMENT_KEY.fullmatch(key)):
        return
    if match[1] == "trait":
        check_trait(match[2])
        if value not in ("required", "forbidden"):
            raise ValueError('Its value must be "required" or "forbidden".')
    else:
        check_resource_class(match[2])
        if not (re.fullmatch(r"[0-9]{1,10}", value) and int(value) <= MAX_AMOUNT):
            raise ValueError(f"Its value must be a whole number, up to {MAX_AMOUNT}.")


def _value(flavor: FlavorRecord, key: str) -> str:
    if key not in flavor.extra_specs:
        raise NotFound(f'"{flavor.name}" has no extra spec "{key[:255]}".')
    return flavor.extra_specs[key]

"""``os-extra_specs``: a flavor's extra specs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from ...objects.errors import InvalidRequest, NotFound
from ...objects.primitives import Json
from ...store import Store
from ...store.catalog.items import FLAVORS, Edit, FlavorRecord
from ..common.auth import Admin, AnyUser
from ..common.backend import TheBackend
from ..common.bodies import Body, Text
from ..common.microversions import Microversion, Version
from .extra_spec_rules import check_extra_spec
from .fields import MAX_KEYS, Key
from .flavors import visible_flavor

router = APIRouter(prefix="/flavors/{flavor_id}/os-extra_specs")

Number = Annotated[int, Field(ge=-(2**63), lt=2**64)] | float
Specs = Annotated[dict[Key, Text | Number], Field(max_length=MAX_KEYS)]


class SetExtraSpecs(Body):
    """The extra specs to add to a flavor, or to change."""

    extra_specs: Specs


@router.get("")
async def list_extra_specs(flavor_id: str, caller: AnyUser, backend: TheBackend) -> Json:
    return {"extra_specs": (await visible_flavor(backend.store, caller, flavor_id)).extra_specs}


@router.post("")
async def set_extra_specs(
    flavor_id: str, body: SetExtraSpecs, _: Admin, backend: TheBackend, version: Microversion
) -> Json:
    return {"extra_specs": await _set(backend.store, version, flavor_id, body.extra_specs)}


@router.get("/{key}")
async def show_extra_spec(flavor_id: str, key: str, caller: AnyUser, backend: TheBackend) -> Json:
    return {key: _value(await visible_flavor(backend.store, caller, flavor_id), key)}


@router.put("/{key}")
async def set_extra_spec(
    flavor_id: str, key: str, body: Specs, _: Admin, backend: TheBackend, version: Microversion
) -> Json:
    if body.keys() != {key}:
        raise InvalidRequest("The body must hold the key that is in the URL, and no other.")
    return await _set(backend.store, version, flavor_id, body)


@router.delete("/{key}")
async def delete_extra_spec(flavor_id: str, key: str, _: Admin, backend: TheBackend) -> Response:
    def edit(flavor: FlavorRecord) -> FlavorRecord:
        _value(flavor, key)
        return replace(
            flavor, extra_specs={k: v for k, v in flavor.extra_specs.items() if k != key}
        )

    await backend.store.write(Edit(FLAVORS, flavor_id, edit))
    return Response()


async def _set(
    store: Store, version: Version, flavor_id: str, given: Mapping[str, str | float]
) -> dict[str, str]:
    specs = {key: str(value) for key, value in given.items()}
    for key, value in specs.items():
        check_extra_spec(key, value, is_strict=version >= (2, 86))

    def edit(flavor: FlavorRecord) -> FlavorRecord:
        if len(merged := {**flavor.extra_specs, **specs}) > MAX_KEYS:
            raise InvalidRequest(f"A flavor may have at most {MAX_KEYS} extra specs.")
        return replace(flavor, extra_specs=merged)

    await store.write(Edit(FLAVORS, flavor_id, edit))
    return specs


def _value(flavor: FlavorRecord, key: str) -> str:
    if key not in flavor.extra_specs:
        raise NotFound(f'"{flavor.name}" has no extra spec "{key[:255]}".')
    return flavor.extra_specs[key]

"""The handlers for a node's traits."""

from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import AfterValidator, Field

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.baremetal import BareMetalNode
from ...providers.names import check_trait
from ...store.inventory.baremetal import EditNode, FindNode
from ..common.backend import TheBackend
from ..common.bodies import Body
from ..common.microversions import Microversion
from . import versions

MAX_TRAITS = 50

Trait = Annotated[str, AfterValidator(check_trait)]


class Traits(Body):
    """The traits that replace all of a node's traits."""

    traits: Annotated[list[Trait], Field(max_length=MAX_TRAITS, fail_fast=True)]


async def _served(version: Microversion) -> None:
    versions.require(version, ["traits"])


router = APIRouter(dependencies=[Depends(_served)])


@router.get("/{node}/traits")
async def list_node_traits(backend: TheBackend, node: str) -> dict[str, list[str]]:
    return {"traits": (await backend.store.read(FindNode(node))).traits}


@router.put("/{node}/traits", status_code=204)
async def set_node_traits(backend: TheBackend, node: str, body: Traits) -> None:
    await backend.store.write(EditNode(node, lambda stored: _having(stored, body.traits)))


@router.delete("/{node}/traits", status_code=204)
async def clear_node_traits(backend: TheBackend, node: str) -> None:
    await backend.store.write(EditNode(node, lambda stored: _having(stored, ())))


@router.put("/{node}/traits/{trait}", status_code=204)
async def add_node_trait(backend: TheBackend, node: str, trait: Trait) -> None:
    edit = EditNode(node, lambda stored: _having(stored, [*stored.traits, trait]))
    await backend.store.write(edit)


@router.delete("/{node}/traits/{trait}", status_code=204)
async def remove_node_trait(backend: TheBackend, node: str, trait: str) -> None:
    def without(stored: BareMetalNode) -> BareMetalNode:
        if trait not in stored.traits:
            raise NotFound(f"The node {stored.uuid} has no trait {trait[:255]!r}.")
        return _having(stored, set(stored.traits) - {trait})

    await backend.store.write(EditNode(node, without))


def _having(node: BareMetalNode, traits: Iterable[str]) -> BareMetalNode:
    if len(distinct := sorted(set(traits))) > MAX_TRAITS:
        raise InvalidRequest(f"A node may have at most {MAX_TRAITS} traits.")
    return node.replace(traits=distinct)

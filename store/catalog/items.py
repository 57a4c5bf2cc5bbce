"""What a new server is described with: flavors, images and server groups."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...objects import Flavor
from ...objects.errors import Conflict, NotFound
from .. import schema
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork

R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class FlavorRecord:
    id: str
    name: str
    vcpus: int
    memory_mb: int
    root_gb: int
    ephemeral_gb: int = 0
    swap: int = 0
    is_public: bool = True
    description: str | None = None
    extra_specs: Mapping[str, str] = field(default_factory=dict)
    projects: frozenset[str] = frozenset()  # who may use it, if it is not public

    def as_object(self) -> Flavor:
        return Flavor(
            flavorid=self.id,
            name=self.name,
            vcpus=self.vcpus,
            memory_mb=self.memory_mb,
            root_gb=self.root_gb,
            ephemeral_gb=self.ephemeral_gb,
            swap=self.swap,
            is_public=self.is_public,
            extra_specs=dict(self.extra_specs),
        )


@dataclass(frozen=True, slots=True)
class ImageRecord:
    id: str
    name: str | None
    owner: str | None
    visibility: str
    created_at: float
    updated_at: float
    protected: bool = False
    min_ram: int = 0
    min_disk: int = 0
    disk_format: str | None = None
    container_format: str | None = None
    tags: frozenset[str] = frozenset()
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class GroupRecord:
    id: str
    name: str
    project_id: str
    user_id: str
    policy: str
    max_server_per_host: int | None = None


@dataclass(frozen=True, slots=True)
class _OfferRecord:
    id: str


@dataclass(frozen=True, eq=False)
class CatalogTable(TableSpec[R]):
    noun: str

    def missing(self, key: str) -> NotFound:
        return NotFound(f"There is no {self.noun} {key[:255]}.")


FLAVORS: CatalogTable[FlavorRecord] = CatalogTable(schema.flavors, FlavorRecord, "flavor")
IMAGES: CatalogTable[ImageRecord] = CatalogTable(schema.images, ImageRecord, "image")
GROUPS: CatalogTable[GroupRecord] = CatalogTable(schema.server_groups, GroupRecord, "server group")
_OFFERS = TableSpec(schema.catalog_offers, _OfferRecord)

Item = TypeVar("Item", FlavorRecord, ImageRecord, GroupRecord)


@dataclass(frozen=True, slots=True)
class Get(Generic[R]):
    shelf: CatalogTable[R]
    id: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.shelf, "id", [self.id])

    def apply(self, unit: UnitOfWork) -> R:
        if (item := unit.page(self.shelf).get(self.id)) is None:
            raise self.shelf.missing(self.id)
        return item


@dataclass(frozen=True, slots=True)
class Edit(Generic[R]):
    """Replace an item with what ``edit`` makes of it. None deletes it."""

    shelf: CatalogTable[R]
    id: str
    edit: Callable[[R], R | None]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.shelf, "id", [self.id])

    def apply(self, unit: UnitOfWork) -> R:
        stored = Get(self.shelf, self.id).apply(unit)
        if (edited := self.edit(stored)) is None:
            unit.page(self.shelf).delete(self.id)
            return stored
        return unit.page(self.shelf).put(edited)


@dataclass(frozen=True, slots=True)
class Add(Generic[Item]):
    shelf: CatalogTable[Item]
    item: Item

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.shelf, "id", [self.item.id])
        if isinstance(self.item, FlavorRecord):
            prefetch.rows(self.shelf, "name", [self.item.name])

    def apply(self, unit: UnitOfWork) -> Item:
        page, item, noun = unit.page(self.shelf), self.item, self.shelf.noun
        if page.get(item.id):
            raise Conflict(f"The {noun} {item.id} exists already.")
        if isinstance(item, FlavorRecord) and page.first("name", item.name):
            raise Conflict(f'A {noun} named "{item.name}" exists already.')
        return page.put(item)


@dataclass(frozen=True, slots=True)
class AddOnce:
    """Add each item that has not been offered before, unless its id or its name is taken."""

    additions: Sequence[Add[FlavorRecord] | Add[ImageRecord] | Add[GroupRecord]]

    def declare(self, prefetch: Prefetch) -> None:
        for addition in self.additions:
            addition.declare(prefetch)
            prefetch.rows(_OFFERS, "id", [addition.item.id])

    def apply(self, unit: UnitOfWork) -> None:
        offered = unit.page(_OFFERS)
        for addition in self.additions:
            if offered.get(addition.item.id) is None:
                offered.put(_OfferRecord(addition.item.id))
                with contextlib.suppress(Conflict):
                    addition.apply(unit)

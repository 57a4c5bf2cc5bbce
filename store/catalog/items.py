"""Flavors, images and server groups: their records, and the changes that get and edit them."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...objects import Flavor
from ...objects.errors import Conflict, NotFound
from .. import schema
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork

R = TypeVar("R")

IMAGE_ID = "6b696c6f-6e6f-4661-8000-000000000003"  # cirros, in every new cloud


@dataclass(frozen=True, slots=True)
class FlavorRecord:
    """A stored flavor."""

    id: str
    name: str
    vcpus: int
    memory_mb: int
    root_gb: int
    ephemeral_gb: int = 0
    swap: int = 0
    is_public: bool = True
    description: str | None = None
    extra_specs: Mapping[str, str] = field(default_factory=dict, hash=False)
    projects: frozenset[str] = frozenset()  # who may use it, if it is not public
    rxtx_factor: float | None = None  # None means 1

    def as_object(self) -> Flavor:
        """Return the versioned ``Flavor`` that goes into a RequestSpec."""
        return Flavor(
            flavorid=self.id,
            name=self.name,
            vcpus=self.vcpus,
            memory_mb=self.memory_mb,
            root_gb=self.root_gb,
            ephemeral_gb=self.ephemeral_gb,
            swap=self.swap,
            is_public=self.is_public,
            rxtx_factor=self.rxtx_factor or 1.0,
            extra_specs=dict(self.extra_specs),
        )


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """The stored metadata of an image."""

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
    properties: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class GroupRecord:
    """A stored server group. Its members are the consumers that name it."""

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
    """The table of one kind of item, with the noun that errors call the item by."""

    noun: str

    def missing(self, key: str) -> NotFound:
        """Return the error for an item that does not exist."""
        return NotFound(f"There is no {self.noun} {key[:255]}.")


FLAVORS: CatalogTable[FlavorRecord] = CatalogTable(schema.flavors, FlavorRecord, "flavor")
IMAGES: CatalogTable[ImageRecord] = CatalogTable(schema.images, ImageRecord, "image")
GROUPS: CatalogTable[GroupRecord] = CatalogTable(schema.server_groups, GroupRecord, "server group")
_OFFERS = TableSpec(schema.catalog_offers, _OfferRecord)

Item = TypeVar("Item", FlavorRecord, ImageRecord, GroupRecord)


@dataclass(frozen=True, slots=True)
class Get(Generic[R]):
    """Look up an item by its id, or raise ``NotFound``."""

    table: CatalogTable[R]
    id: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.table, "id", [self.id])

    def apply(self, unit: UnitOfWork) -> R:
        if (item := unit.row_set(self.table).get(self.id)) is None:
            raise self.table.missing(self.id)
        return item


@dataclass(frozen=True, slots=True)
class Edit(Generic[R]):
    """Replace an item with what ``edit`` returns for it. If that is None, delete the item."""

    table: CatalogTable[R]
    id: str
    edit: Callable[[R], R | None]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.table, "id", [self.id])

    def apply(self, unit: UnitOfWork) -> R:
        stored = Get(self.table, self.id).apply(unit)
        if (edited := self.edit(stored)) is None:
            unit.row_set(self.table).delete(self.id)
            return stored
        return unit.row_set(self.table).put(edited)


@dataclass(frozen=True, slots=True)
class Add(Generic[Item]):
    """Add an item, unless its id, or a flavor's name, is taken."""

    table: CatalogTable[Item]
    item: Item

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(self.table, "id", [self.item.id])
        if isinstance(self.item, FlavorRecord):
            prefetch.rows(self.table, "name", [self.item.name])

    def apply(self, unit: UnitOfWork) -> Item:
        rows, item, noun = unit.row_set(self.table), self.item, self.table.noun
        if rows.get(item.id):
            raise Conflict(f"The {noun} {item.id} exists already.")
        if isinstance(item, FlavorRecord) and rows.first("name", item.name):
            raise Conflict(f'A {noun} named "{item.name}" exists already.')
        return rows.put(item)


@dataclass(frozen=True, slots=True)
class AddOnce:
    """Add each item the first time that it is offered, unless its id or its name is taken.

    A default item that an operator has deleted therefore stays deleted after a restart.
    """

    additions: Sequence[Add[FlavorRecord] | Add[ImageRecord] | Add[GroupRecord]]

    def declare(self, prefetch: Prefetch) -> None:
        for addition in self.additions:
            addition.declare(prefetch)
            prefetch.rows(_OFFERS, "id", [addition.item.id])

    def apply(self, unit: UnitOfWork) -> None:
        offered = unit.row_set(_OFFERS)
        for addition in self.additions:
            if offered.get(addition.item.id) is None:
                offered.put(_OfferRecord(addition.item.id))
                with contextlib.suppress(Conflict):
                    addition.apply(unit)

"""Finding and listing flavors, images and server groups."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..catalog.items import FLAVORS, GROUPS, IMAGES, FlavorRecord, GroupRecord, ImageRecord
from ..engine.unit_of_work import TableSpec
from ..store import Store
from .conditions import Condition, equal
from .paging import Window, paged, select

R = TypeVar("R")

VISIBLE_TO_ALL = ("public", "community")  # the visibilities of images that any project may use


@dataclass(frozen=True, slots=True)
class FlavorFilter:
    """Which flavors to list. The defaults match every flavor."""

    min_memory_mb: int = 0
    min_root_gb: int = 0
    usable_by: str | None = None  # only public flavors, and those shared with this project
    private_only: bool = False


@dataclass(frozen=True, slots=True)
class ImageFilter:
    """Which images to list. A field that is None matches every image."""

    ids: Collection[str] | None = None
    name: str | None = None
    owner: str | None = None
    visibility: str | None = None
    visible_to: str | None = None  # only the images that this project may use
    community_owner: str | None = None  # of the community images, only this project's


async def list_flavors(store: Store, wanted: FlavorFilter, window: Window) -> list[FlavorRecord]:
    """Return a page of flavors, in the order of their ids."""
    flavors = schema.flavors.c
    where = [flavors.memory_mb >= wanted.min_memory_mb, flavors.root_gb >= wanted.min_root_gb]
    if wanted.usable_by is not None:
        projects = sa.type_coerce(flavors.projects, sa.Text)
        shared = projects.contains(schema.to_json(wanted.usable_by), autoescape=True)
        where.append(sa.or_(flavors.is_public, shared))
    if wanted.private_only:
        where.append(sa.not_(flavors.is_public))
    return await _page(store, FLAVORS, where, window)


async def smallest_flavors(store: Store, limit: int) -> list[FlavorRecord]:
    """Return flavors in the order of their memory, then their vCPUs, then their names."""
    table = schema.flavors
    ordered = table.select().order_by(table.c.memory_mb, table.c.vcpus, table.c.name)
    return [FlavorRecord(*row) for row in await select(store, ordered.limit(limit))]


async def list_images(store: Store, wanted: ImageFilter, window: Window) -> list[ImageRecord]:
    """Return a page of images, in the order of their ids."""
    images = schema.images.c
    where = equal(
        (images.name, wanted.name),
        (images.owner, wanted.owner),
        (images.visibility, wanted.visibility),
    )
    if wanted.ids is not None:
        where.append(images.id.in_(wanted.ids))
    if (project := wanted.visible_to) is not None:
        where.append(sa.or_(images.visibility.in_(VISIBLE_TO_ALL), images.owner == project))
    if (project := wanted.community_owner) is not None:
        where.append(sa.or_(images.visibility != "community", images.owner == project))
    return await _page(store, IMAGES, where, window)


async def list_groups(store: Store, project_id: str | None, window: Window) -> list[GroupRecord]:
    """Return a page of one project's server groups, or of all, in the order of their ids."""
    return await _page(
        store, GROUPS, equal((schema.server_groups.c.project_id, project_id)), window
    )


async def group_members(store: Store, group_ids: Collection[str]) -> dict[str, list[str]]:
    """Return, for each group, the sorted UUIDs of its servers that hold a claim."""
    consumers, servers = schema.consumers.c, schema.servers
    query = (
        sa.select(consumers.group_uuid, consumers.uuid)
        .join(servers, servers.c.uuid == consumers.uuid)
        .where(consumers.group_uuid.in_(group_ids))
    )
    members = defaultdict(list)
    for group_id, member in await select(store, query):
        members[group_id].append(member)
    return {group_id: sorted(members[group_id]) for group_id in group_ids}


async def find_items(
    store: Store, kind: TableSpec[R], by: Literal["id", "name"], value: str, limit: int
) -> list[R]:
    """Return the flavors, images or groups that have exactly this id or name."""
    query = kind.table.select().where(kind.table.c[by] == value).limit(limit)
    return [kind.record(*row) for row in await select(store, query)]


async def item_names(store: Store, kind: TableSpec[R], limit: int) -> list[str]:
    """Return the names of flavors, images or groups, in no particular order."""
    rows = await select(store, sa.select(kind.table.c.name).limit(limit))
    return [row.name for row in rows if row.name]


async def _page(
    store: Store, kind: TableSpec[R], where: list[Condition], window: Window
) -> list[R]:
    async def read(connection: AsyncConnection) -> list[R]:
        query = await paged(connection, kind.table.select().where(*where), kind.table, window)
        return [kind.record(*row) for row in await connection.execute(query)]

    return await store.database.read(read)

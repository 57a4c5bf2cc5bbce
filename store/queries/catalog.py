"""Finding and listing flavors, images, server groups and key pairs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import sqlalchemy as sa

from .. import schema
from ..catalog.items import FlavorRecord, GroupRecord, ImageRecord
from ..catalog.key_pairs import KeyPair
from ..columns import to_json
from ..engine.unit_of_work import TableSpec
from ..store import Store
from .conditions import ANY_TIME, TimeRange, contains, equal, has_member, unindexed, within
from .listing import Listing, Page, read_page
from .paging import Window, select

R = TypeVar("R")

VISIBLE_TO_ALL = ("public", "community")  # the visibilities of images that any project may use
_IMAGES_BY_ACCESS = ("ix_images_owner_created_at_id", "ix_images_visibility_created_at_id")


@dataclass(frozen=True, slots=True)
class FlavorFilter:
    """Which flavors to list. The defaults match every flavor."""

    min_memory_mb: int = 0
    min_root_gb: int = 0
    usable_by: str | None = None  # only public flavors, and those shared with this project
    private_only: bool = False
    hides_others: bool = False  # a flavor that the project cannot use is no marker either


@dataclass(frozen=True, slots=True)
class ImageFilter:
    """Which images to list. A field that is None matches every image."""

    ids: Collection[str] | None = None
    name: str | None = None
    owner: str | None = None
    visibility: str | None = None
    visible_to: str | None = None  # only the images that this project may use
    community_owner: str | None = None  # of the community images, only this project's
    min_ram: int | None = None  # exactly this, as in Glance
    min_disk: int | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    updated: TimeRange = ANY_TIME


async def list_flavors(store: Store, wanted: FlavorFilter, window: Window) -> Page[FlavorRecord]:
    """Return a page of flavors, in the order of their ids. Any column can be sorted on."""
    flavors = schema.flavors.c
    least = (flavors.memory_mb, wanted.min_memory_mb), (flavors.root_gb, wanted.min_root_gb)
    where = [column > amount - 1 for column, amount in least]  # 2**31 would overflow its type
    usable = []
    if wanted.usable_by is not None:
        projects = sa.type_coerce(flavors.projects, sa.Text)
        usable.append(flavors.is_public | contains(projects, to_json(wanted.usable_by)))
    if wanted.private_only:
        where.append(sa.not_(flavors.is_public))
    listing = Listing(
        schema.flavors.select(),
        flavors.id,
        scope=usable if wanted.hides_others else (),
        where=where + usable,
        # MySQL too sorts a long text by its start.
        columns={**flavors, "description": sa.func.substr(flavors.description, 1, 1024)},
        large=(flavors.description, flavors.extra_specs, flavors.projects),
    )
    return await read_page(store, listing, window, FlavorRecord)


async def smallest_flavors(store: Store, limit: int) -> list[FlavorRecord]:
    """Return flavors in the order of their memory, then their vCPUs, then their names."""
    table = schema.flavors
    ordered = table.select().order_by(table.c.memory_mb, table.c.vcpus, table.c.name)
    return [FlavorRecord(*row) for row in await select(store, ordered.limit(limit))]


async def list_images(store: Store, wanted: ImageFilter, window: Window) -> Page[ImageRecord]:
    """Return a page of images, newest first."""
    images, parts = schema.images.c, []
    where = within(images.updated_at, wanted.updated) + equal(
        (images.name, wanted.name),
        (images.owner, wanted.owner),
        (images.visibility, wanted.visibility),
        (images.min_ram, wanted.min_ram),
        (images.min_disk, wanted.min_disk),
    )
    where += [has_member(images.properties, *each) for each in wanted.properties.items()]
    if wanted.ids is not None:
        where.append(images.id.in_(wanted.ids))
    if (project := wanted.visible_to) is not None:
        own = (images.owner == project) & unindexed(images.visibility.not_in(VISIBLE_TO_ALL))
        parts = [own, *(images.visibility == each for each in VISIBLE_TO_ALL)]
    if (project := wanted.community_owner) is not None:
        where.append(sa.or_(images.visibility != "community", images.owner == project))
    listing = Listing(
        schema.images.select(),
        images.id,
        [images.created_at],
        descending=True,
        scope=[unindexed(sa.or_(*parts))] if parts else (),
        where=where,
        parts=parts,
        indexes=_IMAGES_BY_ACCESS if parts else (),
        columns={**images},
        large=(images.properties, images.tags),
    )
    return await read_page(store, listing, window, ImageRecord)


async def list_groups(store: Store, project_id: str | None, window: Window) -> Page[GroupRecord]:
    """Return a page of one project's server groups, or of all, in the order of their ids."""
    groups = schema.server_groups
    scope = equal((groups.c.project_id, project_id))
    indexes = ["ix_server_groups_project_id_id"] if scope else []
    listing = Listing(groups.select(), groups.c.id, scope=scope, indexes=indexes)
    return await read_page(store, listing, window, GroupRecord)


async def list_key_pairs(store: Store, user_id: str, window: Window) -> Page[KeyPair]:
    """Return a page of a user's key pairs, in the order of their names, which are the markers."""
    keys = schema.key_pairs.c
    listing = Listing(
        schema.key_pairs.select(),
        keys.id,
        [sa.func.lower(keys.name)],
        scope=[keys.user_id == user_id],
        large=[keys.public_key],
        marker=keys.name,
    )
    return await read_page(store, listing, window, KeyPair)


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

"""Reading the properties of instances' images, which ImagePropertiesWeigher counts."""

import functools
import itertools
from collections import defaultdict
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from ...objects.glance import read_properties, without_unreadable
from ...objects.spec_view import image_view
from ...providers.details import as_texts
from .table_poller import MAX_IDS, Found
from .tables import InstanceRow

_OF_INSTANCES = sa.text(
    "SELECT instance_uuid, SUBSTRING(`key`, 7), value FROM instance_system_metadata"
    " WHERE deleted = 0 AND LEFT(`key`, 6) = 'image_' AND instance_uuid IN :uuids ORDER BY `key`"
).bindparams(sa.bindparam("uuids", expanding=True))


async def add_images(snapshot: AsyncConnection, found: Found[InstanceRow]) -> None:
    """Give each changed instance its image's properties.

    Their table is too large to poll. They change only in a rebuild, which changes the instance too.
    """
    changed = iter([(id_, *row) for id_, row in found.items() if row])
    while batch := list(itertools.islice(changed, MAX_IDS)):
        pairs: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        uuids = [instance.uuid for _, _, instance in batch]
        for uuid, name, value in await snapshot.execute(_OF_INSTANCES, {"uuids": uuids}):
            pairs[uuid].append((name, value))
        for id_, digest, instance in batch:
            found[id_] = (
                digest,
                replace(instance, image=known_properties(tuple(pairs[instance.uuid]))),
            )


@functools.lru_cache(maxsize=1024)
def known_properties(pairs: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Return the properties that Nova knows, spelled as they are in a request."""
    try:
        return as_texts(image_view(read_properties(without_unreadable(dict(pairs)))))
    except InvalidRequest:  # no request can have such an image
        return ()

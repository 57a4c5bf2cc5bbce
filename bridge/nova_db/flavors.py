"""Reading the flavors of Nova's API database."""

from collections import defaultdict
from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncConnection

from ...store.catalog.items import FlavorRecord
from .source import rows_of

_EXTRA_SPECS = "SELECT flavor_id, `key`, IFNULL(value, '') FROM flavor_extra_specs"
_FLAVORS = """SELECT id, flavorid, name, vcpus, memory_mb, IFNULL(root_gb, 0),
    IFNULL(ephemeral_gb, 0), swap, is_public
    FROM flavors WHERE disabled IS NOT TRUE ORDER BY name"""


async def read_flavors(snapshot: AsyncConnection) -> list[FlavorRecord]:
    """Return the flavors that new servers may have, in order of name."""
    specs: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for id_, key, value in await rows_of(snapshot, _EXTRA_SPECS):
        specs[id_][key] = value
    return [
        replace(FlavorRecord(*named), is_public=bool(is_public), extra_specs=specs[id_])
        for id_, *named, is_public in await rows_of(snapshot, _FLAVORS)
    ]

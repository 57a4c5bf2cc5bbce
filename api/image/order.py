"""The order that a list of images asks for, in either of Glance's two spellings."""

from typing import Annotated

from fastapi import Depends, Query

from ...objects.errors import InvalidRequest
from ...store.queries.attributes import Attribute, Sort

_STORED = ("name", "id", "created_at", "updated_at", "container_format", "disk_format")
_ALIKE = ("status", "size")  # every image is active, and has no data


async def _image_order(
    sort: Annotated[str | None, Query(max_length=255)] = None,
    sort_key: Annotated[list[str] | None, Query(max_length=32)] = None,
    sort_dir: Annotated[list[str] | None, Query(max_length=32)] = None,
) -> list[Sort]:
    if sort and (sort_key or sort_dir):
        raise InvalidRequest("Give sort, or else sort_key and sort_dir, but not both.")
    if sort:
        pairs = [each.strip().partition(":") for each in sort.split(",")]
        keys, directions = [key for key, _, _ in pairs], [way or "desc" for _, _, way in pairs]
    else:
        keys, directions = sort_key or ["created_at"], sort_dir or ["desc"]
        if len(directions) == 1:
            directions = directions * len(keys)
    if len(keys) != len(directions) or {*directions} - {"asc", "desc"}:
        raise InvalidRequest("A direction is asc or desc. Give one for all keys, or one for each.")
    if {*keys} - {*_STORED, *_ALIKE}:
        raise InvalidRequest(f"Images can be sorted by {', '.join((*_STORED, *_ALIKE))}.")
    return [
        Sort(Attribute([key]), direction == "desc")
        for key, direction in zip(keys, directions, strict=True)
        if key in _STORED
    ]


ImageOrder = Annotated[list[Sort], Depends(_image_order)]

"""The image that a server boots from."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from .base import NAME, NovaObject, Version, field, load, register
from .coercion import as_dict, build
from .glance import read_properties
from .image_properties import ImageMetaProps


@register
class ImageMeta(NovaObject):
    """An image's record in Glance."""

    VERSION = "1.8"

    # Not checked as a UUID: a server that boots from a volume may have an empty one.
    id: str
    name: str
    status: str
    visibility: str
    protected: bool
    checksum: str
    owner: str
    size: int
    virtual_size: int
    container_format: str
    disk_format: str
    created_at: datetime | None
    updated_at: datetime | None
    tags: list[str]
    direct_url: str
    min_ram: int
    min_disk: int
    properties: ImageMetaProps = field(default=ImageMetaProps())

    @classmethod
    def from_glance(cls, image: Mapping[str, Any]) -> Self:
        """Read an image whose properties are under ``properties``, or beside its own fields."""
        values = as_dict(image, "image")
        if NAME in values:
            return load(values, cls)
        properties = read_properties(values.get("properties", values))
        return build(cls, {**values, "properties": properties}, "image")

    @classmethod
    def children_at(cls, version: Version) -> Mapping[str, str]:
        return {"ImageMetaProps": f"1.{version[1]}"}

"""The flavors and the image that a new cloud starts with."""

from collections.abc import Iterable

from ..store import Store
from ..store.catalog.items import (
    FLAVORS,
    IMAGE_ID,
    IMAGES,
    Add,
    AddOnce,
    FlavorRecord,
    ImageRecord,
)


async def default_catalog(store: Store, more: Iterable[FlavorRecord] = ()) -> None:
    """Add the default flavors and image, each only once in the life of the cloud.

    The flavors in ``more`` are added first, so they win a name that a default also has.
    """
    usual = (
        FlavorRecord("1", "m1.tiny", 1, 512, 1),
        FlavorRecord("2", "m1.small", 1, 2048, 20),
        FlavorRecord("3", "m1.medium", 2, 4096, 40),
        FlavorRecord("4", "m1.large", 4, 8192, 80),
        FlavorRecord("5", "m1.xlarge", 8, 16384, 160),
    )
    now = store.clock()
    image = ImageRecord(
        IMAGE_ID,
        "cirros",
        None,
        "public",
        now,
        now,
        disk_format="qcow2",
        container_format="bare",
    )
    await store.write(AddOnce([Add(IMAGES, image), *(Add(FLAVORS, f) for f in (*more, *usual))]))

"""The image that is listed for a server while it is shelved. Like every image, it has no data."""

import uuid
from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.names import MAX_NAME_LENGTH
from ..catalog.items import IMAGES, ImageRecord
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import Server, Step

_SUFFIX = "-shelved"


def declare(prefetch: Prefetch) -> None:
    """Ask for the images of the fetched servers that are shelved, or are being shelved."""
    prefetch.followups.add(_fetch)


def add(unit: UnitOfWork, server: Server) -> None:
    name = server.name[: MAX_NAME_LENGTH - len(_SUFFIX)] + _SUFFIX
    image = ImageRecord(
        _image_id(server.uuid), name, server.project_id, "private", unit.now, unit.now
    )
    properties = {"instance_uuid": server.uuid, "image_type": "snapshot"}
    unit.row_set(IMAGES).put(replace(image, properties=properties))


def remove(unit: UnitOfWork, server: Server) -> None:
    if server.is_shelved:
        unit.row_set(IMAGES).delete(_image_id(server.uuid))


def _image_id(server_uuid: str) -> str:
    return str(uuid.uuid5(uuid.UUID(server_uuid), _SUFFIX))


async def _fetch(unit: UnitOfWork, connection: AsyncConnection) -> None:
    uuids = [server.uuid for server in unit.servers if server.is_shelved]
    uuids += [each.server_uuid for each in unit.operations if each.step is Step.SHELVE]
    await unit.row_set(IMAGES).fetch(connection, "id", [_image_id(each) for each in uuids])

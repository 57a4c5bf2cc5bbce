"""The field types, integer ids and links that the Compute API's resources share."""

import hashlib
import re
from collections.abc import Iterable
from typing import Annotated
from urllib.parse import quote

from fastapi import Request
from pydantic import BeforeValidator, Field

from ...objects.primitives import Json
from ...providers.provider import MAX_AMOUNT
from ..common.backend import base_url

MAX_KEYS = 128  # of one flavor's extra specs, or one aggregate's metadata
UUID_PATTERN = "[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}"


def from_digits(value: object) -> object:
    """Return the number that a string spells. Anything else is returned as it is."""
    is_number = isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}", value)
    return int(str(value)) if is_number else value


def _from_word(value: object) -> object:
    words = {"true": True, "false": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


# Nova takes these as strings too, and clients send them so.
Amount = Annotated[int, Field(ge=0, le=MAX_AMOUNT), BeforeValidator(from_digits)]
Positive = Annotated[int, Field(ge=1, le=MAX_AMOUNT), BeforeValidator(from_digits)]
Flag = Annotated[bool, BeforeValidator(_from_word)]
Key = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_:. -]{1,255}$")]


def number_of(uuid: str) -> int:
    """Return the integer id that the API shows for something that the store knows by UUID."""
    return int.from_bytes(hashlib.blake2b(uuid.encode(), digest_size=6).digest())


def uuid_with_number(number: str, uuids: Iterable[str]) -> str | None:
    """Return the one of ``uuids`` that has an integer id, or None."""
    return next((uuid for uuid in uuids if str(number_of(uuid)) == number), None)


def links(request: Request, collection: str, key: str) -> list[Json]:
    """Return the ``links`` field of one item of a collection."""
    href = f"{base_url(request)}/compute/v2.1/{collection}/{quote(key)}"
    return [{"rel": "self", "href": href}, {"rel": "bookmark", "href": href}]

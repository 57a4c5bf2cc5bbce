"""Checks on the names of traits, resource classes and providers, and on UUIDs."""

import functools
import re
import uuid
from collections.abc import Iterable, Set

import os_resource_classes
import os_traits
from oslo_utils.uuidutils import is_uuid_like

from ..objects.errors import InvalidRequest
from ..text import did_you_mean

MAX_NAME_LENGTH = 255

_CUSTOM = re.compile(r"CUSTOM_[A-Z0-9_]{1,248}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_ZERO_UUID = str(uuid.UUID(int=0))
_DIGITS_AS_ZEROS = str.maketrans("123456789abcdef", "0" * 15)


@functools.cache
def standard_traits() -> frozenset[str]:
    return frozenset(os_traits.get_traits())


@functools.cache
def standard_classes() -> frozenset[str]:
    return frozenset(os_resource_classes.STANDARDS)


def check_trait(name: str) -> str:
    """Return the name if it is a trait. Otherwise raise ``ValueError`` with the nearest one."""
    return _check(name, standard_traits(), "trait", "traits")


def check_resource_class(name: str) -> str:
    """Return the name if it is a resource class. Otherwise raise ``ValueError``."""
    return _check(name, standard_classes(), "resource class", "classes")


def check_uuid(text: str) -> str:
    """Return a UUID in lower case. Raise ``ValueError`` if the text is not one."""
    if not _UUID.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not a UUID.")
    return text.lower()


def canonical(text: str) -> str:
    """Return a UUID as it is stored, however it was spelled. Other text comes back as it is."""
    return str(uuid.UUID(text)) if is_uuid_like(text) else text


def check_uuids(texts: Iterable[str], field: str) -> tuple[str, ...]:
    """Return a request field's UUIDs in lower case, or raise InvalidRequest naming the field."""
    texts = tuple(texts)
    # A group may list thousands. Comparing them all at once is far quicker than a match for each.
    if ",".join(texts).translate(_DIGITS_AS_ZEROS) == ",".join([_ZERO_UUID] * len(texts)):
        return texts
    try:
        return tuple(map(check_uuid, texts))
    except ValueError as error:
        raise InvalidRequest(f"{field}: {error}") from None


def check_name(name: str) -> str:
    """Return a name that every database stores as it is. Otherwise raise ``ValueError``."""
    if not 1 <= len(name) <= MAX_NAME_LENGTH or not name.isprintable() or name != name.strip():
        raise ValueError(
            f"{name[:64]!r} is not a name. A name has 1 to {MAX_NAME_LENGTH} printable "
            "characters, and no space at either end."
        )
    return name


def _check(name: str, standard: Set[str], kind: str, kinds: str) -> str:
    if name in standard or _CUSTOM.fullmatch(name):
        return name
    shown = name[:MAX_NAME_LENGTH]
    guess = did_you_mean(shown, standard)
    raise ValueError(
        f'"{shown}" is not a standard {kind}.{guess} '
        f"Your own {kinds} start with CUSTOM_, and go on in A-Z, 0-9 and _."
    )

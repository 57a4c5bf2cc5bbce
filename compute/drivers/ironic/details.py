"""A node's architecture and capabilities, which the scheduler's filters read."""

from collections.abc import Iterator
from typing import get_args

from ....objects.glance import SPELLINGS
from ....objects.image_properties import Architecture
from ....providers.details import MAX_STATS, Details
from ....providers.names import MAX_NAME_LENGTH
from .node import IronicNode


def details_of(node: IronicNode) -> Details:
    """Return a node's details. With no known ``cpu_arch``, it suits no image that names one."""
    stats = dict(reversed([*capabilities_of(node)]))  # of a key's values, the first counts
    kinds: tuple[tuple[str, str, str], ...] = ()
    if isinstance(written := (node.properties or {}).get("cpu_arch"), str):
        stats.setdefault("cpu_arch", written)
        name = SPELLINGS["hw_architecture"].get(written.lower(), written.lower())
        kinds = ((name, "baremetal", "hvm"),) if name in get_args(Architecture) else ()
    short = (pair for pair in stats.items() if all(map(_can_be_stored, pair)))
    return Details(stats=tuple(sorted(short)[:MAX_STATS]), supported_instances=kinds)


def capabilities_of(node: IronicNode) -> Iterator[tuple[str, str]]:
    """Read ``key:value,key:value``, in which a bare value is one more for the key before it."""
    capabilities = (node.properties or {}).get("capabilities")
    if isinstance(capabilities, dict):
        capabilities = ",".join(f"{key}:{value}" for key, value in capabilities.items())
    key = ""
    for item in capabilities.split(",") if isinstance(capabilities, str) else ():
        head, colon, tail = (part.strip() for part in item.partition(":"))
        key, value = (head, tail) if colon else (key, head)
        if key and value:
            yield key, value


def _can_be_stored(text: str) -> bool:
    return len(text) <= MAX_NAME_LENGTH and text.isprintable()

"""Which names are traits and resource classes, and what a wrong one may have meant."""

import difflib
import functools
import re
from collections.abc import Set

import os_resource_classes
import os_traits

_CUSTOM = re.compile(r"CUSTOM_[A-Z0-9_]{1,248}")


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


def _check(name: str, standard: Set[str], kind: str, kinds: str) -> str:
    if name in standard or _CUSTOM.fullmatch(name):
        return name
    shown = name[:255]
    nearest = difflib.get_close_matches(shown.upper(), sorted(standard), n=1, cutoff=0.75)
    guess = f" Did you mean {nearest[0]}?" if nearest else ""
    raise ValueError(
        f'"{shown}" is not a standard {kind}.{guess} '
        f"Your own {kinds} start with CUSTOM_, and go on in A-Z, 0-9 and _."
    )

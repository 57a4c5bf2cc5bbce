"""``$name`` in a value stands for another option's value."""

import re
from collections.abc import Mapping

from ..options import sections
from .ini import MAX_VALUE_LENGTH, IniEntry

MAX_DEPTH = 16

_NAME = r"[_a-z][._a-z0-9]*"
_REFERENCE = re.compile(rf"[$\\]\$|\$({_NAME})|\$\{{({_NAME})\}}", re.IGNORECASE)


class Substitution:
    """Expands the ``$name`` references in values.

    Its ``ValueError`` never names the reference, which may be part of a password.
    """

    def __init__(self, entries: Mapping[tuple[str, str], IniEntry]) -> None:
        self._entries = entries
        self._expanded: dict[IniEntry, str] = {}

    def expand(self, entry: IniEntry, depth: int = 0) -> str:
        if depth > MAX_DEPTH:
            raise ValueError(f"has $names that go round in a circle, or over {MAX_DEPTH} deep")
        if entry not in self._expanded:
            value, position = "", 0
            for found in _REFERENCE.finditer(entry.value):
                name = found[1] or found[2]
                value += entry.value[position : found.start()]
                value += self._look_up(entry.section, name.lower(), depth) if name else "$"
                position = found.end()
                _check_length(value)
            self._expanded[entry] = _check_length(value + entry.value[position:])
        return self._expanded[entry]

    def _look_up(self, section: str, name: str, depth: int) -> str:
        named_section, dot, option = name.rpartition(".")
        for place in (named_section,) if dot else (section, "default"):
            if entry := self._entries.get((place, option)):
                return self.expand(entry, depth + 1)
            model = sections().get(place)
            if model and option in model.model_fields:
                default = getattr(model(), option)
                if isinstance(default, tuple):
                    return ",".join(default)
                return "" if default is None else str(default)
        raise ValueError("has a $name that no file sets. For a dollar sign, write $$")


def _check_length(value: str) -> str:
    if len(value) > MAX_VALUE_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_VALUE_LENGTH:,} characters")
    return value

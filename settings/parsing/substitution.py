"""``$name`` in a value stands for another option's value."""

import contextlib
import re
import sysconfig
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..nova_names import NOVA_DEFAULTS, NOVA_OPTIONS
from ..options import field_of
from .ini import MAX_VALUE_LENGTH, IniEntry, Key

MAX_DEPTH = 16

_NAME = r"[_a-z][._a-z0-9]*"
_REFERENCE = re.compile(rf"\$\$|\$({_NAME})|\$\{{({_NAME})\}}", re.IGNORECASE | re.ASCII)


class Substitution:
    """Expands the ``$name`` references in values.

    Its ``ValueError`` never names the reference, which may be part of a password.
    """

    def __init__(self, entries: Mapping[Key, IniEntry]) -> None:
        self._entries = entries
        self._expanded: dict[tuple[str, str], str] = {}

    def expand(self, entry: IniEntry) -> str:
        return self._expand(entry.section, entry.value, 0)

    def _expand(self, section: str, written: str, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise ValueError(f"has $names that go round in a circle, or over {MAX_DEPTH} deep")
        if (section, written) not in self._expanded:
            text, value, position = written.replace("\\$", "$$"), "", 0
            for found in _REFERENCE.finditer(text):
                name = found[1] or found[2]
                value += text[position : found.start()]
                value += self._look_up(section, name.lower(), depth + 1) if name else "$"
                position = found.end()
                _check_length(value)
            self._expanded[section, written] = _check_length(value + text[position:])
        return self._expanded[section, written]

    def _look_up(self, section: str, name: str, depth: int) -> str:
        named_section, dot, option = name.rpartition(".")
        keys = [(named_section, option)] if dot else [(section, option), ("default", option)]
        # oslo.config sees only options that exist, so a stray line hides none of [DEFAULT]'s.
        for key in sorted(keys, key=lambda key: not _exists(*key)):
            if entry := self._entries.get(key):
                return _as_its_type(key, self._expand(entry.section, entry.value, depth))
            if field := field_of(*key):
                return _as_text(field.get_default(call_default_factory=True))
            if key == ("default", "pybasedir"):
                return _where_nova_is()
            if key in NOVA_DEFAULTS:
                return self._expand(key[0], NOVA_DEFAULTS[key], depth)
        raise ValueError("has a $name that no file sets. For a dollar sign, write $$")


def _exists(section: str, option: str) -> bool:
    return bool(field_of(section, option)) or option in NOVA_OPTIONS.get(section, "").split()


def _as_its_type(key: Key, text: str) -> str:
    """Spell a boolean or a whole number as oslo.config does, which converts it first."""
    if (field := field_of(*key)) and field.annotation in (bool, int):
        with contextlib.suppress(ValidationError):  # it is reported at its own line
            return str(TypeAdapter(field.annotation).validate_python(text))
    return text


def _as_text(default: object) -> str:
    if isinstance(default, tuple):
        return ",".join(default)
    if isinstance(default, float):
        return str(default).removesuffix(".0")  # Nova's intervals are whole numbers
    return "" if default is None else str(default)


def _where_nova_is() -> str:
    """Return the folder that holds Nova's package, or would if Nova were installed."""
    nova = find_spec("nova")
    return (
        str(Path(nova.origin).parents[1]) if nova and nova.origin else sysconfig.get_path("purelib")
    )


def _check_length(value: str) -> str:
    if len(value) > MAX_VALUE_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_VALUE_LENGTH:,} characters")
    return value

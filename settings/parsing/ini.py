"""oslo.config's dialect of INI, read with the line of each option."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .text import UnreadableFile, read_text

MAX_FILE_MIB = 4
MAX_VALUE_LENGTH = 65_536

_HEADING = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_SEPARATOR = re.compile("[=:]")
_QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019")


class SettingsError(Exception):
    """The configuration is wrong. The message says where and why, and holds no password."""


@dataclass(frozen=True, slots=True)
class IniEntry:
    """One ``option = value``. Names are in lower case, and the value has lost its quotes."""

    section: str
    option: str
    value: str
    origin: str
    section_origin: str


def read_entries(path: Path) -> Iterator[IniEntry]:
    """Yield a file's options in order. Errors quote no line, as any may hold a password."""
    try:
        text = read_text(path, MAX_FILE_MIB)
    except UnreadableFile as error:
        raise SettingsError(str(error)) from None
    section: IniEntry | None = None
    for number, (line, *continued) in _statements(text):
        origin = f"{path}, line {number}"
        if line.startswith("["):
            found = _HEADING.fullmatch(line)
            if not found:
                raise SettingsError(f"{origin}: a section's heading has the form [name].")
            section = IniEntry(normal_name(found[1]), "", "", origin, origin)
            continue
        option, *values = _SEPARATOR.split(line, maxsplit=1)
        if not option or not values:
            raise SettingsError(
                f"{origin}: expected option = value, a [section], or a comment that starts with #."
            )
        if section is None:
            raise SettingsError(f"{origin}: an option needs a heading above it, such as [DEFAULT].")
        value = "\n".join([_unquote(values[0].strip()), *continued]).strip("\n")
        yield replace(section, option=normal_name(option), value=value, origin=origin)


def normal_name(name: str) -> str:
    """Return a name in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each heading or option with its number, and the deeper lines that continue it."""
    lines: list[str] = []
    start = depth = 0
    for number, whole in enumerate([*text.split("\n"), ""], start=1):
        line = whole.strip()
        if line.startswith(("#", ";")):
            continue
        indent = len(whole) - len(whole.lstrip())
        if line and lines and indent > depth and not lines[0].startswith("["):
            lines.append(line)
            continue
        if lines:
            yield start, lines
        lines, start, depth = [line] if line else [], number, indent


def _unquote(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] + value[-1] in _QUOTES else value

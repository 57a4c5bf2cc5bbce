"""oslo.config's dialect of INI, read with the line of each option.

A file that oslo.config accepts has the same values here. This reader also takes an indented file,
and a comment after a heading, which oslo.config refuses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .text import UnreadableFile, read_text

MAX_FILE_MIB = 4
MAX_VALUE_LENGTH = 65_536

Key = tuple[str, str]  # a section and an option, in lower case

_HEADING = re.compile(r"\[(.+)\]|\[([^\]]+)\]\s*[#;].*", re.DOTALL)
_SEPARATOR = re.compile("[=:]")
_COMMENT = ("#", ";")
_CURLY_QUOTES = ("\u201c\u201d", "\u2018\u2019")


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
    is_exact: bool  # its names are written as oslo.config needs them, in case and underscores
    is_quoted: bool = False

    @property
    def key(self) -> Key:
        return self.section, self.option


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
            section = _section(line, origin)
            continue
        option, *values = map(str.strip, _SEPARATOR.split(line, maxsplit=1))
        if not option or not values:
            raise SettingsError(
                f"{origin}: expected option = value, a [section], or a comment that starts with #."
            )
        if section is None:
            raise SettingsError(f"{origin}: an option needs a heading above it, such as [DEFAULT].")
        [first] = values
        is_quoted = first.startswith(("'", '"')) and first[0] == first[-1]
        yield replace(
            section,
            option=normal_name(option),
            value="\n".join([first[1:-1] if is_quoted else first, *continued]),
            origin=origin,
            is_exact=section.is_exact and option == normal_name(option),
            is_quoted=is_quoted,
        )


def normal_name(name: str) -> str:
    """Return a name in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def tidied(value: str) -> str:
    """Return a value without the blank lines, comment lines and curly quotes that it took in."""
    first, *more = value.split("\n")
    if first[:1] + first[-1:] in _CURLY_QUOTES:
        first = first[1:-1]
    return "\n".join([first, *(line for line in more if not line.startswith(_COMMENT))]).strip("\n")


def _section(line: str, origin: str) -> IniEntry:
    if not (found := _HEADING.fullmatch(line)):
        raise SettingsError(f"{origin}: a section's heading has the form [name].")
    written = found[1] or found[2]
    name = normal_name(re.split(r"\]\s*[#;]", written)[0])
    is_exact = written == "DEFAULT" if name == "default" else written.lower() == name
    return IniEntry(name, "", "", origin, origin, is_exact)


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each heading or option with its number, and the deeper lines that continue it."""
    lines: list[str] = []
    start = depth = 0
    for number, whole in enumerate([*text.split("\n"), ""], start=1):
        line, indent = whole.strip(), len(whole) - len(whole.lstrip(" \t"))
        if line and lines and indent > depth and not lines[0].startswith("["):
            lines.append(line)
        elif not line.startswith(_COMMENT):
            if lines:
                yield start, lines
            lines, start, depth = [line] if line else [], number, indent

"""Which of the lines that set an option counts, when there are several files and older names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..nova_names import OLDER_NAMES, ZERO_IS_NEVER
from ..options import field_of
from ..sections.base import Repeatable
from .ini import IniEntry, Key


def merge(files: Iterable[Iterable[IniEntry]]) -> dict[Key, IniEntry]:
    """Return the entry that counts for each option. The lines of a repeatable option add up."""
    merged: dict[Key, IniEntry] = {}
    for file in files:
        for entry in _under_current_names(list(file)):
            earlier, field = merged.get(entry.key), field_of(*entry.key)
            if earlier and earlier.is_exact != entry.is_exact:
                entry = earlier if earlier.is_exact else entry  # the only one that Nova sees
            elif earlier and field and Repeatable in field.metadata:
                entry = replace(entry, value=f"{earlier.value},{entry.value}")
            merged[entry.key] = entry
    return merged


def _under_current_names(entries: list[IniEntry]) -> Iterator[IniEntry]:
    """Rename a file's older options, and put them first, so that the current name wins."""
    for entry in sorted(entries, key=lambda entry: entry.key not in OLDER_NAMES):
        if entry.key in OLDER_NAMES and not (entry.key in ZERO_IS_NEVER and entry.value == "0"):
            section, option = OLDER_NAMES[entry.key]
            entry = replace(entry, section=section, option=option)
        yield entry

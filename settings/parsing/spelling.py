"""Finds misspelt sections and options among those of a nova.conf that kilonova does not use."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...text import nearest
from ..nova_names import NOVA_OPTIONS, NOVA_SECTIONS
from ..options import heading, sections
from .ini import IniEntry, Key, SettingsError

MAX_UNKNOWN = 200
_LISTED = 10


@dataclass(frozen=True, slots=True)
class OptionProblem:
    """What is wrong with an option, and where a file set it. A section's option is ``""``."""

    key: Key
    origin: str
    text: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}" if self.origin else self.text

    @property
    def name(self) -> str:
        section, option = self.key
        return f"{heading(_shown(section))} {option and _shown(option)}".rstrip()


def misspellings(unused: Collection[IniEntry]) -> Iterator[OptionProblem]:
    """Yield each entry or section that looks like a mistake for one of ours."""
    ours, unknown = sections(), unknown_options(unused)
    headings = {e.section: e for e in reversed(list(unused)) if e.section not in ours}
    if len(unknown) + len(headings) > MAX_UNKNOWN + len(NOVA_SECTIONS):
        raise SettingsError(f"{[*unused][-1].origin}: over {MAX_UNKNOWN} names so far are unknown.")
    for entry in unknown:
        if advice := _advice(entry):
            text = f"{heading(entry.section)} has no option {_shown(entry.option)}. {advice}"
            yield OptionProblem(entry.key, entry.origin, text)
    for section, entry in headings.items():
        meant = nearest(section, [*ours, *NOVA_SECTIONS])
        if meant and meant in ours:
            text = f"there is no section [{_shown(section)}]. Did you mean {heading(meant)}?"
            yield OptionProblem((section, ""), entry.section_origin, text)


def unknown_options(unused: Collection[IniEntry]) -> list[IniEntry]:
    """Return the entries of our sections that Nova does not have either."""
    of_nova = {name: set(NOVA_OPTIONS.get(name, "").split()) for name in sections()}
    return [e for e in unused if e.section in of_nova and e.option not in of_nova[e.section]]


def listed(entries: Collection[IniEntry], most: int = _LISTED) -> str:
    """Name some entries and their lines, without their values."""
    names = [f"{heading(e.section)} {_shown(e.option)} ({e.origin})" for e in entries][:most]
    return "; ".join(names) + (f"; and {len(entries) - most} more" if len(entries) > most else "")


def _advice(entry: IniEntry) -> str | None:
    ours = sections()
    options = ours[entry.section].model_fields
    meant = nearest(entry.option, [*options, *NOVA_OPTIONS.get(entry.section, "").split()])
    if meant in options:
        return f"Did you mean {meant}?"
    for section, model in ours.items():
        if entry.option in model.model_fields:
            return f"It belongs in {heading(section)}."
    return None if entry.section in NOVA_OPTIONS else f"Its options are {', '.join(options)}."


def _shown(name: str) -> str:
    # The tail of a wrapped URL reads as an option, whose name would hold the password.
    return name if re.fullmatch(r"[\w.]{1,80}", name) else "(not a name)"

"""Finds misspelt sections and options among those of a nova.conf that kilonova does not use."""

import logging
import re
from collections.abc import Iterable

from ...text import nearest
from ..nova_names import NOVA_OPTIONS, NOVA_SECTIONS
from ..options import heading, sections
from .ini import IniEntry, SettingsError

LOG = logging.getLogger(__name__)
MAX_UNKNOWN = 200
_LISTED = 10


def check_unused(entries: Iterable[IniEntry]) -> None:
    """Raise for an entry that looks like a misspelling of ours, and warn of unknown ones."""
    ours = sections()
    headings: dict[str, IniEntry] = {}
    unknown: list[IniEntry] = []
    for entry in entries:
        if entry.section not in ours:
            headings.setdefault(entry.section, entry)
        elif entry.option not in NOVA_OPTIONS.get(entry.section, "").split():
            _check_option(entry)
            unknown.append(entry)
        if len(unknown) + len(headings) > MAX_UNKNOWN + len(NOVA_SECTIONS):
            raise SettingsError(f"{entry.origin}: over {MAX_UNKNOWN} names so far are unknown.")
    for section, entry in headings.items():
        meant = nearest(section, [*ours, *NOVA_SECTIONS])
        if meant and meant in ours:
            raise SettingsError(
                f"{entry.section_origin}: there is no section [{_shown(section)}]. "
                f"Did you mean {heading(meant)}?"
            )
    if unknown:
        names = [f"{heading(e.section)} {_shown(e.option)} ({e.origin})" for e in unknown[:_LISTED]]
        more = f"; and {len(unknown) - _LISTED} more" if len(unknown) > _LISTED else ""
        LOG.warning("Ignoring unknown options: %s%s", "; ".join(names), more)


def _check_option(entry: IniEntry) -> None:
    ours = sections()
    options = ours[entry.section].model_fields
    problem = f"{entry.origin}: {heading(entry.section)} has no option {_shown(entry.option)}."
    meant = nearest(entry.option, [*options, *NOVA_OPTIONS.get(entry.section, "").split()])
    if meant in options:
        raise SettingsError(f"{problem} Did you mean {meant}?")
    for section, model in ours.items():
        if entry.option in model.model_fields:
            raise SettingsError(f"{problem} It belongs in {heading(section)}.")
    if entry.section not in NOVA_OPTIONS:
        raise SettingsError(f"{problem} Its options are {', '.join(options)}.")


def _shown(name: str) -> str:
    # The tail of a wrapped URL reads as an option, whose name would hold the password.
    return name if re.fullmatch(r"[\w.]{1,80}", name) else "(not a name)"

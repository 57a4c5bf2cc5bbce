"""Finding the options in a nova.conf that kilonova would refuse, ignore or read differently."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...settings import Settings, load_settings
from ...settings.loading import InvalidOptions
from ...settings.options import field_of, heading
from ...settings.parsing.ini import IniEntry, Key, read_entries
from ...settings.parsing.merging import merge
from ...settings.parsing.spelling import OptionProblem
from ...settings.unobeyed import retired_filters, unobeyed
from ..discovery import why_not_discovering
from .finding import Finding

_SERVICES = ("api", "bridge", "scheduler")
# To ignore an option of these sections would change decisions. Any other gets only a note.
_SCHEDULING_SECTIONS = ("scheduler", "filter_scheduler", "metrics")
_IGNORED = "kilonova would ignore it."


def load_usable_settings(files: Sequence[Path]) -> tuple[Settings, list[Finding]]:
    """Load the settings without the lines that would stop a service, and list those lines."""
    refused: dict[Key, OptionProblem] = {}
    while True:
        try:
            settings = load_settings(files, without=refused.keys())
        except InvalidOptions as error:
            if not (more := {p.key: p for p in error.problems if p.key not in refused}):
                raise
            refused |= more
        else:
            return settings, [Finding("option", p.name, p.origin, p.text) for p in refused.values()]


def option_findings(settings: Settings, files: Sequence[Path]) -> Iterator[Finding]:
    """Yield each option whose effect would change with the switch."""
    for entry in unobeyed(settings, _SERVICES):
        if entry.option == "servicegroup_driver":
            yield _about(entry, "The bridge reads liveness only from the database.")
        else:
            yield _about(entry, _IGNORED, is_note=entry.section not in _SCHEDULING_SECTIONS)
    for entry in merge(map(read_entries, files)).values():
        if field_of(*entry.key) and not entry.is_exact:
            yield _about(
                entry,
                "Nova passes over this line, for the letter case or hyphens of its name or "
                "heading. kilonova would obey it.",
            )
    if problem := why_not_discovering(settings):
        option = "discover_hosts_in_cells_interval"
        where = settings.origin("scheduler", option) or option
        yield Finding("option", f"[scheduler] {option}", where, problem)
    for name, note in retired_filters(settings).items():
        where = settings.origin("filter_scheduler", "enabled_filters") or "enabled_filters"
        yield Finding("filter", name, where, note, is_note=True)


def _about(entry: IniEntry, reason: str, *, is_note: bool = False) -> Finding:
    name = f"{heading(entry.section)} {entry.option}"
    return Finding("option", name, entry.origin, reason, is_note)

"""Finding the options in a nova.conf that kilonova would refuse or ignore."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...settings import Settings, load_settings
from ...settings.loading import InvalidOptions
from ...settings.options import heading, sections
from ...settings.parsing.ini import Key, read_entries
from ...settings.parsing.spelling import Problem
from .finding import Finding

# Any option of these sections that kilonova does not read is listed, unless it is below.
_SCHEDULING_SECTIONS = ("scheduler", "filter_scheduler", "metrics")
_ANY = ".*"
# The values at which an option of Nova's changes no decision.
_HARMLESS = {
    ("default", "servicegroup_driver"): "db",
    ("scheduler", "discover_hosts_in_cells_interval"): "-[0-9]+",
    ("scheduler", "driver"): "filter_scheduler",
    ("scheduler", "host_manager"): _ANY,
    ("scheduler", "max_placement_results"): _ANY,
    ("scheduler", "periodic_task_interval"): _ANY,
    ("scheduler", "query_placement_for_availability_zone"): _ANY,
    ("scheduler", "workers"): _ANY,
    ("filter_scheduler", "available_filters"): _ANY,
    ("filter_scheduler", "shuffle_best_same_weighed_hosts"): _ANY,
    ("filter_scheduler", "track_instance_changes"): _ANY,
    ("metrics", "required"): _ANY,  # it only makes Nova fail requests
}
_CONSEQUENCES = {
    "servicegroup_driver": "The bridge reads liveness only from the database.",
    "discover_hosts_in_cells_interval": "kilonova does not map new hosts. "
    "Run `nova-manage cell_v2 discover_hosts` when you add one, or from a timer.",
}


def load_usable_settings(files: Sequence[Path]) -> tuple[Settings, list[Finding]]:
    """Load the settings without the values that would stop a service, and list those values."""
    refused: dict[Key, Problem] = {}
    while True:
        try:
            settings = load_settings(files, without=refused.keys())
        except InvalidOptions as error:
            if not (more := {p.key: p for p in error.problems if p.key not in refused}):
                raise
            refused |= more
        else:
            return settings, [
                Finding("option", each.name, each.origin, each.text) for each in refused.values()
            ]


def ignored_options(files: Sequence[Path]) -> Iterator[Finding]:
    """Yield each option that changes Nova's scheduling and that kilonova does not read."""
    ours = {(name, option) for name, model in sections().items() for option in model.model_fields}
    entries = {(e.section, e.option): e for path in files for e in read_entries(path)}
    for key, entry in entries.items():
        matters = key in _HARMLESS or (entry.section in _SCHEDULING_SECTIONS and key not in ours)
        is_harmless = re.fullmatch(f"|<None>|{_HARMLESS.get(key, '')}", entry.value, re.DOTALL)
        if matters and not is_harmless and entry.option.isidentifier():
            reason = _CONSEQUENCES.get(entry.option, "kilonova would ignore it.")
            yield Finding("option", f"{heading(key[0])} {key[1]}", entry.origin, reason)

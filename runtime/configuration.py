"""Loading the settings from the command line's files and flags, and starting the log."""

import logging
from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection

from ..objects.errors import KilonovaError
from ..settings import Settings, load_settings
from ..settings.parsing.spelling import MAX_UNKNOWN, listed
from ..settings.unobeyed import retired_filters, unobeyed
from .monitoring.logs import held_records, start_logging

LOG = logging.getLogger(__name__)

# Each flag overrides an option: its section, then its name.
_FLAGS = {
    "state_dir": ("default", "state_path"),
    "transport_url": ("default", "transport_url"),
    "database": ("kilonova_database", "connection"),
    "port": ("kilonova_api", "port"),
}


def configure(arguments: Namespace) -> Settings:
    """Load the settings, start logging as they say, and return them."""
    with held_records() as early:  # the log's format is not known until this returns
        settings = read_settings(arguments)
        _name_what_is_not_obeyed(settings, getattr(arguments, "only", {arguments.command}))
    start_logging(settings.default, arguments.command, early)
    if (state := settings.default.state_path).exists() and not state.is_dir():
        raise KilonovaError(f"{state} is a file, and --state-dir or state_path must be a folder.")
    return settings


def _name_what_is_not_obeyed(settings: Settings, services: Collection[str]) -> None:
    if entries := unobeyed(settings, services):
        LOG.warning("Not obeying these options of Nova's: %s", listed(entries, MAX_UNKNOWN))
    if {*services} == {"compute"} and not settings.default.enable_new_services:
        LOG.warning("enable_new_services counts only if the conductors' files set it too.")
    if "scheduler" in services:
        for note in retired_filters(settings).values():
            LOG.info("%s", note)


def read_settings(arguments: Namespace) -> Settings:
    """Return the settings of the configuration files, with the flags overriding them."""
    overrides: defaultdict[str, dict[str, object]] = defaultdict(dict)
    for flag, (section, option) in _FLAGS.items():
        if (value := getattr(arguments, flag, None)) is not None:
            overrides[section][option] = value
    return load_settings(
        getattr(arguments, "config_file", []),
        overrides,
        scheduling_files=getattr(arguments, "scheduling_config", []),
    )

"""Loading the settings from the command line's files and flags, and starting the log."""

from argparse import Namespace
from collections import defaultdict

from ..objects.errors import KilonovaError
from ..settings import Settings, load_settings
from .monitoring.logs import held_records, start_logging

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
    start_logging(settings.default, arguments.command, early)
    if (state := settings.default.state_path).exists() and not state.is_dir():
        raise KilonovaError(f"{state} is a file, and --state-dir or state_path must be a folder.")
    return settings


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

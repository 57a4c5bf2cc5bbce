"""Settings from the command line's files and flags, and logging to match."""

import logging
from argparse import Namespace
from collections import defaultdict

from ..rpc import current_request_id
from ..settings import Settings, load_settings

# Each flag overrides an option: its section, then its name.
_FLAGS = {
    "state_dir": ("default", "state_path"),
    "transport_url": ("default", "transport_url"),
    "database": ("database", "connection"),
    "port": ("kilonova_api", "port"),
}


def configure(arguments: Namespace) -> Settings:
    _start_logging()
    settings = read_settings(arguments)
    logging.getLogger("kilonova").setLevel(
        logging.DEBUG if settings.default.debug else logging.INFO
    )
    return settings


def read_settings(arguments: Namespace) -> Settings:
    overrides: defaultdict[str, dict[str, object]] = defaultdict(dict)
    for flag, (section, option) in _FLAGS.items():
        if (value := getattr(arguments, flag, None)) is not None:
            overrides[section][option] = value
    return load_settings(getattr(arguments, "config_file", []), overrides)


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_add_request_id)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(name)s %(request)s%(message)s", handlers=[handler]
    )
    # The store reports an outage itself, in one line.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    logging.getLogger("asyncmy").setLevel(logging.ERROR)


def _add_request_id(record: logging.LogRecord) -> bool:
    record.request = f"[{request_id}] " if (request_id := current_request_id.get()) else ""
    return True

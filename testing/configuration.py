"""The configuration file of a test's cloud, from options that are given as Python values."""

import json
from collections import defaultdict
from collections.abc import Mapping

from ..rpc.levels import Levels
from ..scheduler.pipeline import Pipeline
from ..settings import Settings, SettingsError, load_settings
from ..settings.options import field_of, heading
from .server import free_port
from .services import Services

Options = Mapping[str, Mapping[str, object]]


class Configuration:
    """A file that every service of one cloud reads, and the settings in it."""

    settings: Settings

    def __init__(self, services: Services, transport_url: str, options: Options) -> None:
        self._services = services
        self.path = services.folder / "kilonova.conf"
        fixed = {"transport_url": transport_url, "state_path": services.folder}
        for section, values in options.items():
            if section.lower() == "default" and (taken := fixed.keys() & values.keys()):
                raise SettingsError(f"A test's cloud sets [DEFAULT] {min(taken)} itself.")
        # Frequent heartbeats let every service see within a moment that a host has stopped.
        self._options: Options = {
            "default": {"report_interval": 2, **fixed},
            "kilonova_api": {"port": free_port()},
        }
        self.update(options)

    def update(self, changes: Options) -> None:
        """Set more options. If any is wrong, raise SettingsError and change nothing."""
        options: defaultdict[str, dict[str, object]] = defaultdict(dict)
        for section, values in (*self._options.items(), *changes.items()):
            options[section.lower()].update(values)
        texts = {
            heading(section).strip("[]"): {name: _text(value) for name, value in values.items()}
            for section, values in options.items()
        }
        draft = self._services.config(**texts)
        settings = load_settings([draft])
        # A service only warns of an option that it lacks, since a nova.conf has many.
        for section, values in options.items():
            if unknown := [name for name in values if not field_of(section, name)]:
                raise SettingsError(f"kilonova has no option {heading(section)} {unknown[0]}.")
        Pipeline(settings)
        Levels(settings)
        draft.replace(self.path)
        self._options, self.settings = options, settings


def _text(value: object) -> str:
    """Return a value as an INI file spells it."""
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    text = json.dumps(value) if isinstance(value, dict) else "" if value is None else str(value)
    return text.replace("$", "$$")

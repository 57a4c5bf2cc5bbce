"""Typed settings, read from INI files with Nova's option names.

Start with ``options.Settings``, which lists every section; the larger ones are in ``sections``.
``loading.load_settings`` fills it from files and flags, which ``parsing`` reads.
``scheduling_config`` picks the options that a twin takes, and ``unobeyed`` lists those of Nova's
that kilonova lacks.
"""

from .loading import load_settings
from .options import Settings
from .parsing.ini import SettingsError
from .sections.base import Section
from .urls import hide_password

__all__ = ["Section", "Settings", "SettingsError", "hide_password", "load_settings"]

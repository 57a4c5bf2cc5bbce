"""Typed settings, read from INI files with Nova's option names."""

from .ini import SettingsError
from .loading import load_settings
from .options import Settings
from .section import Section
from .urls import hide_password

__all__ = ["Section", "Settings", "SettingsError", "hide_password", "load_settings"]

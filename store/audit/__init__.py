"""Checking that claims, totals and servers agree, for ``kilonova audit``. See ``checks.py``."""

from .checks import audit

__all__ = ["audit"]

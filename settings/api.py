"""The REST API's options."""

from .section import Section


class ApiSettings(Section):
    """The REST API."""

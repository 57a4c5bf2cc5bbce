"""The one option that ``kilonova placement`` reads from stock Placement's own file."""

from pathlib import Path

from ..parsing.ini import SettingsError, read_entries
from ..parsing.substitution import Substitution
from ..urls import check_database_url


def placement_database(path: Path) -> tuple[str, str]:
    """Return the URL of Placement's database, and where it is set, for use in errors."""
    entries = {(entry.section, entry.option): entry for entry in read_entries(path)}
    entry = entries.get(("placement_database", "connection"))
    if entry is None:
        raise SettingsError(f"{path}: [placement_database] connection is not set.")
    where = f"{entry.origin}: [placement_database] connection"
    try:
        return check_database_url(Substitution(entries).expand(entry)), where
    except ValueError as error:
        raise SettingsError(f"{where} {error}.") from None

"""The error for an option that only the machine can show to be wrong."""

from ....settings import Settings, SettingsError


def refusal(
    settings: Settings, option: str, problem: str, section: str = "libvirt"
) -> SettingsError:
    """Return the error for an option, with the file and line that set it."""
    origin = settings.origin(section, option)
    where = f"{origin}: " if origin else ""
    return SettingsError(f"{where}[{section}] {option} {problem}.")

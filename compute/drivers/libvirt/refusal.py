"""The error for an option that only the machine can show to be wrong."""

from ....settings import Settings, SettingsError


def refusal(settings: Settings, option: str, problem: str) -> SettingsError:
    """Return the error for a ``[libvirt]`` option, with the file and line that set it."""
    origin = settings.origin("libvirt", option)
    where = f"{origin}: " if origin else ""
    return SettingsError(f"{where}[libvirt] {option} {problem}.")

"""Finding and reading the operator's policy files."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from oslo_policy.policy import parse_file_contents

from ...settings import Settings, SettingsError

LOG = logging.getLogger(__name__)
PLACEMENT_FOLDER = Path("/etc/placement")
MAX_BYTES = 1024 * 1024
_NOVAS_RULE = re.compile(r"(os_compute_api|compute|network):.*|context_is_admin|admin_or_owner")


def locate(settings: Settings) -> list[Path]:
    """Return the policy file and folders that exist, in the order in which they are read."""
    options, found = settings.oslo_policy, []
    named = [("policy_file", options.policy_file)]
    named += [("policy_dirs", name) for name in options.policy_dirs]
    for option, name in named:
        source = settings.file_of("oslo_policy", option)
        folders = [source.parent, PLACEMENT_FOLDER] if source else [PLACEMENT_FOLDER]
        if path := next((each / name for each in folders if _exists(each / name)), None):
            found.append(path)
        elif option in options.model_fields_set:
            # No error, as the option may be from a nova.conf, and about Nova's own policy.
            LOG.warning("[oslo_policy] %s is not used: %s was not found.", option, name)
    return found


def files_in(places: Sequence[Path]) -> Iterator[Path]:
    """Yield the files that ``locate``'s result stands for. Each overrides those before it."""
    for place in places:
        if place.is_dir():
            yield from sorted(each for each in place.glob("[!.]*") if each.is_file())
        else:
            yield place


def read_rules(path: Path) -> dict[str, str]:
    """Return the rules in a file of YAML or JSON, or none if it is Nova's policy file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES} bytes")
        rules: object = parse_file_contents(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"Cannot read the policy file {path}: {error}") from None
    if not isinstance(rules, dict):
        raise SettingsError(f'{path} must have lines such as "placement:usages": "role:admin".')
    names = [str(name) for name in rules]
    is_placements = any(name.startswith("placement:") for name in names)
    if not is_placements and any(map(_NOVAS_RULE.fullmatch, names)):
        # Nova has rules of the same names, such as admin_api, with other meanings.
        LOG.warning("%s is Nova's policy file and not Placement's, so it is not used.", path)
        return {}
    for name, rule in rules.items():
        if not (isinstance(name, str) and isinstance(rule, str)):
            raise SettingsError(f'{path}: the rule {name!r} must be text, such as "role:admin".')
        if re.search(r"(^|[\s(])https?:", rule):
            raise SettingsError(f"{path}: the rule {name!r} asks a server, which is not supported.")
    return rules


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        LOG.warning("Cannot look for the policy in %s: %s.", path, error.strerror)
        return False

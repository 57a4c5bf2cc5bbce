"""Builds ``Settings`` from configuration files and command-line flags."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..text import quoted
from .nova_names import OLDER_NAMES
from .options import Settings, heading, sections
from .parsing.ini import IniEntry, SettingsError, read_entries
from .parsing.spelling import check_unused
from .parsing.substitution import Substitution
from .sections.base import Repeatable
from .urls import hide_password

_UNSET = "<None>"  # what oslo-config-generator writes for an option that has no default

Key = tuple[str, str]


class InvalidOptions(SettingsError):
    """Some options have invalid values.

    ``problems`` has each option at fault, with where a file set it and what is wrong.
    """

    def __init__(self, problems: Sequence[tuple[Key, str, str]]) -> None:
        super().__init__("\n".join(f"{at}: {text}" if at else text for _, at, text in problems))
        self.problems = {key: (at, text) for key, at, text in problems}


def load_settings(
    files: Sequence[Path],
    overrides: Mapping[str, Mapping[str, object]] = MappingProxyType({}),
    without: Collection[Key] = (),
) -> Settings:
    """Read INI files, of which the later win, and then overrides by section, which win over all.

    An override of ``None`` is a flag that was not given. The options in ``without`` keep their
    defaults. Raises ``SettingsError``.
    """
    fields = {
        (section, option): field
        for section, model in sections().items()
        for option, field in model.model_fields.items()
    }
    entries: dict[Key, IniEntry] = {}
    for path in files:
        for entry in _under_current_names(list(read_entries(path))):
            key = entry.section, entry.option
            if key in entries and key in fields and Repeatable in fields[key].metadata:
                entry = replace(entry, value=f"{entries[key].value},{entry.value}")
            entries[key] = entry
    check_unused(entry for key, entry in entries.items() if key not in fields)

    values: dict[str, dict[str, object]] = defaultdict(dict)
    for section, options in overrides.items():
        values[section.lower()] |= {k: v for k, v in options.items() if v is not None}
    origins: dict[Key, str] = {}
    substitution = Substitution(entries)
    for key, entry in entries.items():
        if key in fields and key not in without and entry.option not in values[entry.section]:
            value = _value(entry, fields[key], substitution)
            if value is not None:
                values[entry.section][entry.option] = value
                origins[key] = entry.origin
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        raise InvalidOptions(_explain(error, fields, entries, origins)) from None
    settings._origins = origins
    return settings


def _under_current_names(entries: list[IniEntry]) -> list[IniEntry]:
    """Rename a file's deprecated options, unless it also sets them by their current names."""
    present = {(entry.section, entry.option) for entry in entries}
    renamed = []
    for entry in entries:
        current = OLDER_NAMES.get((entry.section, entry.option))
        if current is None:
            renamed.append(entry)
        elif current not in present:
            renamed.append(replace(entry, section=current[0], option=current[1]))
    return renamed


def _value(entry: IniEntry, field: FieldInfo, substitution: Substitution) -> str | None:
    """Return the text to validate, or ``None`` where the default stands."""
    is_list = isinstance(field.default, tuple)
    try:
        value = substitution.expand(entry)
        if "\n" in value and not is_list:
            raise ValueError("takes one line, but the next is indented, and so continues it")
        if re.search(r"\s[#;]", value):
            raise ValueError("is followed by a comment. Give the comment a line of its own")
    except ValueError as error:
        raise SettingsError(
            f"{entry.origin}: {heading(entry.section)} {entry.option} {error}."
        ) from None
    return None if value == _UNSET or not (value or is_list) else value


def _explain(
    error: ValidationError,
    fields: Mapping[Key, FieldInfo],
    entries: Mapping[Key, IniEntry],
    origins: Mapping[Key, str],
) -> list[tuple[Key, str, str]]:
    """Reword pydantic's errors, and return each with its option and where that was set."""
    problems = []
    for problem in error.errors():
        section, option, *_ = *map(str, problem["loc"]), "", ""
        key = section, option
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        cause = re.sub(", unable to .*", "", cause).replace("a valid boolean", "true or false")
        cause = cause.replace("a valid integer", "a whole number").replace("a valid ", "a ")
        if problem["type"] == "extra_forbidden":
            cause = "does not exist"
        elif key in fields and fields[key].repr:
            # The file's own text, as a $name may have brought in a secret.
            given = entries[key].value if key in origins else str(problem["input"])
            cause += f", not {quoted(hide_password(given))}"
        # A rule about several options is put at the first that it names.
        blamed = [key] if option else [(section, word) for word in cause.split()]
        culprit = next((one for one in blamed if one in origins), key)
        text = f"{heading(section)} {option}".rstrip() + f" {cause}."
        problems.append((culprit, origins.get(culprit, ""), text))
    return problems

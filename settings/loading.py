"""Builds ``Settings`` from configuration files and command-line flags."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from pydantic import ValidationError

from ..text import quoted
from .options import Settings, field_of, heading
from .parsing.ini import IniEntry, Key, SettingsError, read_entries, tidied
from .parsing.merging import merge
from .parsing.spelling import OptionProblem, listed, misspellings, unknown_options
from .parsing.substitution import Substitution
from .scheduling_config import shapes_decisions
from .urls import hide_password

LOG = logging.getLogger(__name__)

_UNSET = ("", "<None>")  # the second is what oslo-config-generator writes for no default
_MAY_BE_EMPTY = ("filter_scheduler", "aggregate_image_properties_isolation_separator")
_FOLLOWED_BY_COMMENT = "is followed by a comment. Give the comment a line of its own"

Overrides = Mapping[str, Mapping[str, object]]


class InvalidOptions(SettingsError):
    """Some options are misspelt or have invalid values. ``problems`` has each of them."""

    def __init__(self, problems: Sequence[OptionProblem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def load_settings(
    files: Sequence[Path],
    overrides: Overrides = MappingProxyType({}),
    without: Collection[Key] = (),
    *,
    scheduling_files: Sequence[Path] = (),
) -> Settings:
    """Read INI files, of which the later win, and then overrides by section, which win over all.

    ``scheduling_files`` come first, and give only the options that shape decisions: never an
    address or a login. An override of ``None`` is a flag that was not given. The options in
    ``without`` keep their defaults. Raises ``SettingsError``.
    """
    given: dict[Key, object] = {
        (section.lower(), option): value
        for section, options in overrides.items()
        for option, value in options.items()
        if value is not None
    }
    entries = merge([_scheduling_entries(scheduling_files), *map(read_entries, files)])
    unused = [entry for key, entry in entries.items() if not field_of(*key)]
    used = {k: e for k, e in entries.items() if field_of(*k) and k not in (*given, *without)}

    problems = [problem for problem in misspellings(unused) if problem.key not in without]
    texts = _expand(used, Substitution(entries), problems)
    try:
        settings = _validate(texts, given)
    except ValidationError as error:
        problems += _explain(error, {key: used[key] for key in texts})
    if problems:
        raise InvalidOptions(problems)

    settings._origins = {key: used[key].origin for key in texts}
    settings._unused = tuple(unused)
    if unknown := [entry for entry in unknown_options(unused) if entry.key not in without]:
        LOG.warning("Ignoring unknown options: %s", listed(unknown))
    for key in texts:
        value = getattr(getattr(settings, key[0]), key[1])
        if isinstance(value, str | Path) and (slip := _likely_slip(used[key], str(value))):
            LOG.warning("%s is read whole, as in Nova, though it %s.", listed([used[key]]), slip)
    return settings


def _scheduling_entries(files: Sequence[Path]) -> Iterator[IniEntry]:
    """Yield what some files say about decisions, with no ``$name`` left in what we read of it."""
    entries = merge(map(read_entries, files))
    taken = {key: entry for key, entry in entries.items() if shapes_decisions(*key)}
    problems: list[OptionProblem] = []
    used = {key: entry for key, entry in taken.items() if field_of(*key)}
    texts = _expand(used, Substitution(entries), problems)
    if problems:
        raise InvalidOptions(problems)
    for key, entry in taken.items():
        yield replace(entry, value=texts.get(key, entry.value).replace("$", "\\$"))


def _expand(
    used: Mapping[Key, IniEntry], substitution: Substitution, problems: list[OptionProblem]
) -> dict[Key, str]:
    """Return the text of each option whose default does not stand, and add to ``problems``."""
    texts = {}
    for key, entry in used.items():
        field = field_of(*key)
        is_list = field is not None and isinstance(field.default, tuple)
        try:
            text = substitution.expand(
                replace(entry, value=tidied(entry.value)) if is_list else entry
            )
            # No list holds such a name, and its validation would not notice.
            if is_list and not entry.is_quoted and re.search(r"\s[#;]", text):
                raise ValueError(_FOLLOWED_BY_COMMENT)
        except ValueError as error:
            problems.append(
                OptionProblem(key, entry.origin, f"{heading(key[0])} {key[1]} {error}.")
            )
            continue
        if text not in _UNSET or (text == "" and (is_list or key == _MAY_BE_EMPTY)):
            texts[key] = text
    return texts


def _validate(texts: Mapping[Key, str], given: Mapping[Key, object]) -> Settings:
    """Take each text as oslo.config gives it or, if that is not valid, as its writer meant it."""
    values: dict[str, dict[str, object]] = defaultdict(dict)
    for (section, option), value in {**texts, **given}.items():
        values[section][option] = value
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        at_fault = {problem["loc"][:2] for problem in error.errors()}
    for section, option in filter(at_fault.__contains__, texts):
        values[section][option] = tidied(texts[section, option])
        if values[section][option] in _UNSET:
            del values[section][option]
    return Settings.model_validate(values)


def _likely_slip(entry: IniEntry, text: str) -> str | None:
    """Say how a value seems to have taken in more than its writer meant, if it does."""
    if "\n" in text:
        return "takes one line, but the next is indented, and so continues it"
    return _FOLLOWED_BY_COMMENT if not entry.is_quoted and re.search(r"\s[#;]", text) else None


def _explain(error: ValidationError, used: Mapping[Key, IniEntry]) -> Iterator[OptionProblem]:
    """Reword pydantic's errors, and yield each with its option and where that was set."""
    for problem in error.errors():
        section, option, *_ = *map(str, problem["loc"]), "", ""
        key = section, option
        field, entry = field_of(*key), used.get(key)
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        cause = re.sub(", unable to .*", "", cause).replace("a valid boolean", "true or false")
        cause = cause.replace("a valid integer", "a whole number").replace("a valid ", "a ")
        is_list = field is not None and isinstance(field.default, tuple)
        if problem["type"] == "extra_forbidden":
            cause = "does not exist"
        elif entry and not is_list and (slip := _likely_slip(entry, tidied(entry.value))):
            cause = slip
        elif field and field.repr:
            # The file's own text, as a $name may have brought in a secret.
            written = tidied(entry.value) if entry else str(problem["input"])
            cause += f", not {quoted(hide_password(written))}"
        # A rule about several options is put at the first that it names.
        blamed = [key] if option else [(section, word) for word in cause.split()]
        culprit = next((one for one in blamed if one in used), key)
        text = f"{heading(section)} {option}".rstrip() + f" {cause}."
        yield OptionProblem(culprit, used[culprit].origin if culprit in used else "", text)

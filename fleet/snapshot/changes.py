"""Alters what a cloud may hold but a fleet file cannot, and records each change for the user."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from ...text import printable, quoted
from ..parsing.naming import MAX_NAME_LENGTH
from ..parsing.value import MAX_TEXT_LENGTH, InvalidValue, Value

_EXAMPLES = 3
_PATTERN = re.compile(r"\{(n(?::0[1-9]d?)?|host)\}")


class Changes:
    """Makes names and text fit a fleet file. Call it to record any other change."""

    def __init__(self) -> None:
        self._cases: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._taken: defaultdict[str, set[str]] = defaultdict(set)

    def __call__(self, change: str, case: str) -> None:
        self._cases[change][case] = None

    @property
    def summary(self) -> list[str]:
        """One line for each kind of change, with a few examples."""
        lines = []
        for change, cases in self._cases.items():
            some = ", ".join(map(quoted, itertools.islice(cases, _EXAMPLES)))
            more = f" and {len(cases) - _EXAMPLES:,} more" if len(cases) > _EXAMPLES else ""
            lines.append(f"{change}: {some}{more}.")
        return lines

    def text(self, text: str, limit: int = MAX_TEXT_LENGTH) -> str:
        """Return one line of printable characters, which may be empty."""
        try:
            return Value(text).text(empty=True, limit=limit)
        except InvalidValue:
            self("Text that is too long or unprintable was cut or escaped", text)
            return printable(text).strip()[:limit].strip()

    def name(self, name: str) -> str:
        """Return a name that cannot be taken for a pattern."""
        line = self.text(name, MAX_NAME_LENGTH) or "unnamed"
        if (plain := _PATTERN.sub(r"(\1)", line)) != line:
            self("Braces that would make a pattern became parentheses", name)
        return plain

    def unique(self, kind: str, name: str) -> str:
        """Return a name that no other of its kind has, in any letter case."""
        chosen = wanted = self.name(name)
        for number in itertools.count(2):
            if chosen.casefold() not in self._taken[kind]:
                break
            chosen = f"{wanted[: MAX_NAME_LENGTH - 10]}~{number}"
            self(f"A {kind} whose name another has, in some letter case, was numbered", name)
        self._taken[kind].add(chosen.casefold())
        return chosen

    def zone(self, zone: str) -> str:
        """Return a zone's name without colons, which a fleet file refuses."""
        if ":" in zone:
            self("A colon in a zone's name became a hyphen", zone)
        return self.text(zone.replace(":", "-"))

    def metadata(self, pairs: Mapping[str, str | None]) -> dict[str, str]:
        """Return metadata sorted by key, with each key and value as one printable line."""
        return {self.text(key) or "unnamed": self.text(pairs[key] or "") for key in sorted(pairs)}

    def is_known(self, name: str, check: Callable[[str], str]) -> bool:
        """Say whether a trait or class passes ``check``. If not, record that it is left out."""
        try:
            check(name)
        except ValueError:
            self("Traits and resource classes that this kilonova lacks were left out", name)
            return False
        return True

"""A value in a fleet file, with its place in the file so that an error can name the line."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NoReturn
from uuid import UUID

from ...providers.provider import MAX_AMOUNT
from ...text import did_you_mean, quoted
from .syntax import KeyPath, Null

MAX_TEXT_LENGTH = 255

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# "1.000" is left out: it is one in some countries, and a thousand in others.
_WHOLE = re.compile(r"\+?([0-9]+|[0-9]{1,3}(?:[,_][0-9]{3})+)(?:\.00?)?")
# Persian, emoji and Japanese are written with these, though Python calls them unprintable.
_JOINERS = re.compile(r"[\u200c\u200d\u3000\u00a0]")


class InvalidValue(Exception):
    """A value is wrong. ``key_path`` leads to it from the top of the file."""

    def __init__(self, key_path: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.key_path = key_path


class Value:
    """One parsed value. Each method reads it as one type, or raises ``InvalidValue``."""

    __slots__ = ("_key", "_parent", "_subject", "_warnings", "value")

    def __init__(self, value: object, parent: "Value | None" = None, key: str | int = "") -> None:
        self.value = value
        self._parent = parent
        self._key = key
        self._subject: tuple[str, str] | None = None
        self._warnings: dict[tuple[str | int, ...], str] = parent._warnings if parent else {}

    def describes(self, kind: str, name: str) -> None:
        """Name this value in errors at or under it, as in ``host "gpu-3"``."""
        self._subject = kind, name

    def standing_for(self, value: object) -> "Value":
        """Return another value in this one's place, so that its errors name this line."""
        return Value(value, self._parent, self._key)

    def fail(self, problem: str) -> NoReturn:
        """Raise ``InvalidValue``, with a message that starts with where this value is."""
        raise InvalidValue(*self._located(problem))

    def warn(self, problem: str) -> None:
        """Note a problem that does not keep the file from loading. Each value keeps its first."""
        key_path, message = self._located(problem)
        self._warnings.setdefault(tuple(key_path), message)

    def warnings(self) -> list[tuple[KeyPath, str]]:
        """Return the warnings of the whole file, each with the way to its value."""
        return list(self._warnings.items())

    def _located(self, problem: str) -> tuple[KeyPath, str]:
        key_path: list[str | int] = []
        subjects: list[str] = []
        keys: list[str] = []
        node = self
        while node._parent is not None:
            key_path.insert(0, node._key)
            if node._subject:
                subjects.insert(0, f"{node._subject[0]} {quoted(node._subject[1])}")
            elif not subjects and isinstance(node._key, str):
                keys.insert(0, node._key[:80])
            node = node._parent
        where = ", ".join(filter(None, [*subjects, ".".join(keys)]))
        return key_path, f"{where}: {problem}" if where else problem

    def expected(self, what: str) -> NoReturn:
        """Fail with the message "expected WHAT, but found ..."."""
        if isinstance(self.value, list | dict):
            found = "a list" if isinstance(self.value, list) else "a mapping"
        else:
            found = "nothing" if self.is_null else quoted(str(self.value))
        self.fail(f"expected {what}, but found {found}.")

    @property
    def is_null(self) -> bool:
        return self.value is None or type(self.value) is Null

    def members(self) -> dict[str, "Value"]:
        """Read a mapping whose keys are the user's own."""
        if not isinstance(self.value, dict):
            self.expected("a mapping of key: value")
        members = {}
        for key, value in self.value.items():
            name = Value(str(key), self, key).text()
            if name in members:
                Value(value, self, key).fail("this key is given twice.")
            members[name] = Value(value, self, key)
        return members

    def fields(self, known: Collection[str], kind: str = "") -> dict[str, "Value"]:
        """Read a mapping of known keys, in any letter case. A null is the same as no key.

        With a ``kind``, such as "host", errors under this value give that kind and its ``name``.
        """
        if not isinstance(self.value, dict):
            self.expected(f"a mapping with keys such as {', '.join(list(known)[:3])}")
        found: dict[str, Value] = {}
        rejected = []
        for key, value in self.value.items():
            name = key if key in known else normal_key(key)
            if name not in known or name in found:
                rejected.append((name, Value(value, self, key)))
            else:
                found[name] = Value(value, self, key)
        if kind and "name" in found and isinstance(called := found["name"].value, str) and called:
            found["name"].value = str(called)
            self.describes(kind, called)
        for name, stray in rejected:
            if name in known:
                stray.fail("this key is given twice.")
            hint = guess(name, known) or f" The keys here are {', '.join(known)}."
            stray.fail(f"unknown key.{hint}")
        return {name: node for name, node in found.items() if not node.is_null}

    def items(self) -> list["Value"]:
        if not isinstance(self.value, list):
            self.expected("a list")
        return [Value(value, self, index) for index, value in enumerate(self.value)]

    def names(self) -> list["Value"]:
        """Read a list of names, which may also be one line with commas."""
        if not isinstance(self.value, str):
            return self.items()
        return [Value(name, self, 0) for name in self.value.split(",") if name.strip()]

    def text(self, *, empty: bool = False, limit: int = MAX_TEXT_LENGTH) -> str:
        """Read one line of printable text, without the spaces around it."""
        value = str(self.value).lower() if isinstance(self.value, bool) else self.value
        if not isinstance(value, str) or not (value.strip() or empty):
            self.expected("text")
        value = value.strip()
        visible = value.isprintable() or _JOINERS.sub("", value).isprintable()
        if len(value) > limit or not visible:
            self.expected(f"one line of at most {limit} printable characters")
        return str(value)

    def whole(self, minimum: int = 0, maximum: int = MAX_AMOUNT) -> int:
        """Read a whole number, which may have separators between the thousands."""
        found = _WHOLE.fullmatch(self.value.strip()) if isinstance(self.value, str) else None
        number = int(found[1].replace(",", "")) if found and len(found[1]) < 40 else -1
        if not minimum <= number <= maximum:
            self.expected(f"a whole number from {minimum} to {maximum:,}")
        return number

    def number(self) -> float:
        """Read a finite number that is not negative."""
        try:
            number = float(self.value) if isinstance(self.value, str) else math.nan
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            self.expected("a number that is not negative, such as 1.5")
        return number

    def flag(self) -> bool:
        """Read true or false, in any of the usual spellings."""
        word = str(self.value).strip().lower() if isinstance(self.value, str | bool) else ""
        if word not in ("true", "yes", "on", "y", "1", "false", "no", "off", "n", "0"):
            self.expected("true or false")
        return word in ("true", "yes", "on", "y", "1")

    def uuid(self) -> str:
        text = self.value.strip() if isinstance(self.value, str) else ""
        try:
            return text if _UUID.fullmatch(text) else str(UUID(text))
        except ValueError:
            self.expected("a UUID")


def normal_key(key: str) -> str:
    """Return a key in lower case, with underscores for its spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def guess(name: str, names: Iterable[str]) -> str:
    """Return a sentence that offers the nearest name, or nothing if none is near."""
    return did_you_mean(name, names, cutoff=0.7)

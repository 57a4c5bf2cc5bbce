"""Names and UUIDs: expands name patterns, derives missing UUIDs, and refuses duplicates."""

import re
from collections.abc import Mapping
from uuid import UUID, uuid5

from ...text import quoted
from .value import Value

MAX_NAME_LENGTH = 200  # Placement's limit on a provider's name

# Clouds store the UUIDs derived from this, so it can never change.
_NAMESPACE = UUID("6b696c6f-6e6f-5661-a066-6c6565740001")
_NUMBER = re.compile(r"\{n(?::0([1-9])d?)?\}")


def derived_uuid(kind: str, name: str) -> str:
    """Return the UUID of something that was given none. The same name gives the same UUID."""
    return str(uuid5(_NAMESPACE, f"{kind}:{name}"))


def count_of(fields: Mapping[str, Value], maximum: int) -> int:
    """Say how many things one entry stands for."""
    if "count" not in fields:
        return 1
    count = fields["count"].whole(0, maximum)
    for key in ("uuid", "service_uuid"):
        if count > 1 and key in fields:
            fields[key].fail(f"one UUID cannot serve a count of {count}. Leave it out.")
    return count


def names_of(fields: Mapping[str, Value], count: int, host: str | None = None) -> list[str]:
    """Return an entry's name, or with a ``count`` the names that its pattern makes."""
    node = fields["name"]
    pattern = node.text(limit=MAX_NAME_LENGTH)
    if host is not None:
        pattern = pattern.replace("{host}", host)
        if len(pattern) > MAX_NAME_LENGTH:
            node.fail(f"the name would be longer than {MAX_NAME_LENGTH} characters.")
    number = _NUMBER.search(pattern)
    if "count" not in fields and (number or "start" in fields):
        node.fail("numbered names need a count.")
    if not number:
        if count > 1:
            node.fail("with a count, the name needs {n} or {n:03} where the number goes.")
        return [pattern] * count
    start = fields["start"].whole() if "start" in fields else 0
    before, after, width = pattern[: number.start()], pattern[number.end() :], int(number[1] or 1)
    if "{" in before + after:
        node.fail("a pattern takes one {n}, and nothing else in braces.")
    names = [f"{before}{n:0{width}}{after}" for n in range(start, start + count)]
    if names and len(names[-1]) > MAX_NAME_LENGTH:
        node.fail(f"the names would be longer than {MAX_NAME_LENGTH} characters.")
    return names


class NameRegistry:
    """The names and UUIDs that things of one kind have taken."""

    def __init__(self, kind: str, namespace: str | None = None) -> None:
        self._kind = kind
        self._namespace = namespace or kind
        self._names: dict[str, str] = {}
        self._uuids: dict[str, str] = {}

    def take_name(self, name: str, node: Value) -> None:
        """Record a name, and fail if it is already taken in any letter case."""
        # MariaDB compares names without regard to case.
        if (earlier := self._names.get(name.casefold())) is not None:
            node.fail(f"the {self._kind} {quoted(earlier)} already has this name.")
        self._names[name.casefold()] = name

    def take_uuid(self, name: str, given: Value | None, entry: Value) -> str:
        """Return the UUID that is given, or else the one that follows from the name."""
        uuid = given.uuid() if given else derived_uuid(self._namespace, name)
        if uuid in self._uuids:
            owner = f"{self._kind} {quoted(self._uuids[uuid])}"
            if given:
                given.fail(f"{uuid} is already the UUID of {owner}.")
            entry.fail(f"would have the same UUID as {owner}. Give it another name, or a uuid.")
        self._uuids[uuid] = name
        return uuid

"""From YAML or JSON to lists, dicts and text.

Every scalar stays as it was written, and the key that it stands under decides what it means.
That is why a host may be named ``no`` or ``010``, and why a number may be in quotes.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import yaml

from ...text import quoted

MAX_DEPTH = 32
MAX_ALIASED_VALUES = 20_000_000

KeyPath: TypeAlias = Sequence[str | int]
"""The keys and indexes that lead from the top of a document to one value."""

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep"
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = (
    None,
    "!",
    *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "map", "seq")),
)


class Null(str):
    """YAML's null. It keeps its spelling, for the host that is named ``null``."""

    __slots__ = ()


class BadSyntax(Exception):
    """The text is not valid YAML or JSON. ``line`` is None if it is not known."""

    def __init__(self, line: int | None, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class BadStructure(BadSyntax):
    """The text parses, but repeats a key or passes a limit."""


def parse(text: str) -> object:
    """Return the document's one value. Raises ``BadSyntax``."""
    if not re.match(r'\s*(\[|\{\s*["}])', text):
        return _parse_yaml(text)
    try:
        return json.loads(
            text, object_pairs_hook=_json_object, parse_int=str, parse_float=str, parse_constant=str
        )
    except RecursionError:
        raise BadStructure(None, _TOO_DEEP) from None
    except json.JSONDecodeError as error:
        failure = BadSyntax(error.lineno, f"is not valid JSON: {error.msg} (column {error.colno})")
    except BadStructure as error:
        failure = error
    # YAML allows comments and trailing commas in JSON, and knows the line of a repeated key.
    try:
        return _parse_yaml(text)
    except BadStructure:
        raise
    except BadSyntax:
        raise failure from None


def line_of(text: str, key_path: KeyPath) -> int | None:
    """Return the line of a value, or of the nearest list or mapping around it.

    This parses the text again, so that a valid file does not pay to keep the line of every value.
    """
    events = _events(text)
    line = None
    try:
        event = next(e for e in events if isinstance(e, yaml.NodeEvent))
        line = _line(event)
        for step in key_path:
            if not isinstance(event, yaml.CollectionStartEvent):
                break
            for key, start, value in _members(event, events):
                if key == step:
                    line, event = _line(start), value
                    break
            else:
                break
    except (yaml.YAMLError, StopIteration):
        return None
    return line


def _members(opening: Any, events: Iterator[Any]) -> Iterator[tuple[str | int, Any, Any]]:
    """Yield each member's key or index, its first event, and its value's first event."""
    keyed = isinstance(opening, yaml.MappingStartEvent)
    for index, start in enumerate(events):
        if isinstance(start, yaml.CollectionEndEvent):
            return
        value = next(events) if keyed else start
        yield getattr(start, "value", "") if keyed else index, start, value
        depth = int(isinstance(value, yaml.CollectionStartEvent))
        while depth:
            event = next(events)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise BadStructure(None, "has the same key twice in one object")
    return members


def _parse_yaml(text: str) -> object:
    try:
        return _Builder(_events(text)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"is not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            problem += f", {error.context} from line {error.context_mark.line + 1}"
        if re.search(r"(?m)^ *\t", "\n".join(text.split("\n", line)[max(line - 2, 0) : line])):
            problem = "mixes tabs and spaces in its indentation. Indent with spaces"
        elif stray := re.search(r"(?m)^[ \t]*(//|/\*|```)", text):
            line = text.count("\n", 0, stray.start()) + 1
            problem = f"starts with {stray[1]}, which is not YAML or JSON. A comment starts with #"
        raise BadSyntax(line, problem) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise BadSyntax(line, f"has the control character U+{error.character:04X}") from None


def _events(text: str) -> Iterator[Any]:
    """Return YAML's events, after mending the tabs and spaces that YAML would refuse."""
    text = text.replace("\u00a0", " ")  # pasted from a web page
    if "\t" in text:
        text = re.sub(r"(?m)^[ \t]+(?=#|$)", "", text)
        # Tabs are ambiguous only beside spaces. Two columns keep keys in line after "- ".
        if not re.search(r"(?m)^ ", text):
            text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
        text = re.sub(r"(?m)^( *-)\t", r"\1 ", text)
    return iter(yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


@dataclass(frozen=True, slots=True)
class _Anchor:
    value: object
    size: int


class _Builder:
    """Builds plain values from YAML's events.

    ``yaml.compose`` would do this with less code, but it keeps a node and two marks for every
    value: on a file of 10,000 hosts it takes over three times the time and four times the memory.
    Building from events also applies the limits before anything is nested or expanded.
    """

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, _Anchor] = {}
        self._written = 0
        self._aliased = 0

    def document(self) -> object:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if not isinstance(value, Null):
                    if found is not None:
                        raise BadStructure(_line(event), "starts a second document")
                    found = value
        return found

    def _value(self, event: Any, depth: int) -> object:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise BadStructure(_line(event), _TOO_DEEP)
        if event.tag not in _TAGS:
            raise BadStructure(_line(event), f"has the tag {quoted(event.tag)}. Remove or quote it")
        before = self._written + self._aliased
        self._written += 1
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = Null(event.value) if event.value in _NULLS and not event.style else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._written + self._aliased - before)
        return value

    def _alias(self, event: Any) -> object:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise BadStructure(_line(event), f"*{event.anchor} has no &{event.anchor} before it")
        self._aliased += anchor.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise BadStructure(
                _line(event), f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values"
            )
        return anchor.value

    def _mapping(self, depth: int) -> dict[str, object]:
        members: dict[str, object] = {}
        merged: dict[str, object] = {}
        for event in self._until_end():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if not isinstance(key, str):
                raise BadStructure(_line(event), "has a list or a mapping as a key")
            if key in members:
                raise BadStructure(_line(event), f"the key {quoted(key)} is given twice")
            if key != "<<":
                members[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise BadStructure(_line(event), "<< takes a mapping, or a list of them")
                merged = source | merged
        return merged | members if merged else members

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

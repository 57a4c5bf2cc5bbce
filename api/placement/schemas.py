"""JSON schemas that vary with the microversion, and checking a request against one.

Placement's clients match on the words of the ``jsonschema`` library's errors, so requests are
checked with that library here, and not with pydantic as in the other APIs.
"""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import jsonschema
from jsonschema.protocols import Validator
from oslo_utils.uuidutils import is_uuid_like

from ...objects.errors import InvalidRequest
from ...providers.names import MAX_NAME_LENGTH, canonical
from ...providers.provider import MAX_AMOUNT
from .versions import LATEST, Since

T = TypeVar("T")

MAX_VALUES = 100_000
_MAX_DEPTH = 8
_MAX_PROBLEM_LENGTH = 600
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Field:
    """One property of an ``ObjectSchema``, and the microversions at which it exists."""

    name: str
    schema: object
    since: Since = Since.ALWAYS
    until: int = LATEST + 1  # the first microversion without it
    required: bool = True
    is_pattern: bool = False


class RequestSchema:
    """A JSON schema for each microversion. These and plain schemas may nest in each other."""

    def at(self, minor: int) -> dict[str, Any]:
        """Return the plain JSON schema for one microversion."""
        raise NotImplementedError

    def check(self, value: Any, minor: int, preamble: str) -> None:
        """Refuse a value that does not match, with a message that starts with ``preamble``."""
        _check_size_and_text(value, preamble)
        if error := jsonschema.exceptions.best_match(_validator(self, minor).iter_errors(value)):
            rule = "".join(f"[{step!r}]" for step in list(error.absolute_schema_path)[:-1])
            raise InvalidRequest(
                f"{preamble}: {_shortened(error.message)}. Failed validating {error.validator!r} "
                f"in schema{rule}, at {_shortened(error.json_path)}."
            )


class ObjectSchema(RequestSchema):
    """The schema of an object that has these fields, and no others."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields

    def at(self, minor: int) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": "object", "properties": {}}
        for field in self.fields:
            if field.since <= minor < field.until:
                kind = "patternProperties" if field.is_pattern else "properties"
                schema.setdefault(kind, {})[field.name] = _resolved(field.schema, minor)
                if field.required and not field.is_pattern:
                    schema.setdefault("required", []).append(field.name)
        return schema | {"additionalProperties": False}


class VersionedSchema(RequestSchema):
    """A schema that is replaced whole at certain microversions."""

    def __init__(self, schemas: Mapping[Since, object]) -> None:
        self._schemas = schemas

    def at(self, minor: int) -> dict[str, Any]:
        latest = max(since for since in self._schemas if since <= minor)
        schema: dict[str, Any] = _resolved(self._schemas[latest], minor)
        return schema


def optional(name: str, schema: object, since: Since = Since.ALWAYS) -> Field:
    """Return a field that may be left out."""
    return Field(name, schema, since, required=False)


def keyed(pattern: str, values: object, min_keys: int = 1) -> dict[str, Any]:
    """Return the schema of an object whose keys match a pattern."""
    return {
        "type": "object",
        "minProperties": min_keys,
        "patternProperties": {pattern: values},
        "additionalProperties": False,
    }


UUID_KEY = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
CAPITALS = "^[A-Z0-9_]+$"

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
UUID = {"type": "string", "format": "uuid"}
NAME = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}
CUSTOM_NAME = NAME | {"pattern": "^CUSTOM_[A-Z0-9_]+$"}
AMOUNT = {"type": "integer", "minimum": 1, "maximum": MAX_AMOUNT}
GENERATION = Field("resource_provider_generation", INTEGER)


def by_uuid(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Return pairs as a dict keyed by canonical UUID, and refuse a UUID that is given twice."""
    found: dict[str, T] = {}
    for text, value in pairs:
        if (key := canonical(text)) in found:
            raise InvalidRequest(f"The request names {key} twice.")
        found[key] = value
    return found


def _resolved(schema: object, minor: int) -> Any:
    if isinstance(schema, RequestSchema):
        return schema.at(minor)
    if isinstance(schema, dict):
        return {key: _resolved(part, minor) for key, part in schema.items()}
    return schema


@functools.cache
def _validator(schema: RequestSchema, minor: int) -> Validator:
    formats = jsonschema.FormatChecker(())
    formats.checks("uuid")(lambda value: not isinstance(value, str) or is_uuid_like(value))
    # Draft 4 is the last in which 1.0 is not an integer.
    return jsonschema.Draft4Validator(schema.at(minor), format_checker=formats)


def _check_size_and_text(value: object, preamble: str) -> None:
    """Refuse a value that is too large or too deep, or that holds a control character.

    The limits bound the validator's work. Control characters are checked here because a pattern's
    ``$`` would let a final newline through.
    """
    level, seen = [value], 0
    for _ in range(_MAX_DEPTH):
        below: list[object] = []
        for item in level:
            if isinstance(item, dict):
                below += (*item, *item.values())
            elif isinstance(item, list):
                below += item
            elif isinstance(item, str) and _CONTROL.search(item):
                raise InvalidRequest(f"{preamble}: {item[:64]!r} holds a control character.")
        if not (level := below):
            return
        if (seen := seen + len(level)) > MAX_VALUES:
            raise InvalidRequest(f"{preamble}: it has more than {MAX_VALUES} keys and values.")
    raise InvalidRequest(f"{preamble}: it is nested more than {_MAX_DEPTH} deep.")


def _shortened(text: str) -> str:
    """Cut the middle out of a long message, as jsonschema says what is wrong at its end."""
    half = _MAX_PROBLEM_LENGTH // 2
    return text if len(text) <= _MAX_PROBLEM_LENGTH else f"{text[:half]} ... {text[-half:]}"

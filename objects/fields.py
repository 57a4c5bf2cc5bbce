"""The types of fields: each annotation's oslo field type, and a strict check of its wire form.

oslo coerces whatever it can, so ``True`` would pass for a size. The checks here take only what a
sender's serialiser produces, and are cheap enough to run on every request.
"""

import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from oslo_versionedobjects import fields as ovo

Uuid: TypeAlias = Annotated[str, "uuid"]
Amount: TypeAlias = Annotated[int, "amount"]

MAX_AMOUNT = 2**31 - 1
MAX_ITEMS = 100_000

_UUID = re.compile(
    r"[0-9a-fA-F]{8}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{4}-?[0-9a-fA-F]{12}"
)


class FieldFault(Exception):
    """A bad value in a field. Each enclosing check adds its own part to the front of ``path``."""

    def __init__(self, problem: str, *, too_new: bool = False) -> None:
        self.problem = problem
        self.too_new = too_new
        self.path = ""

    def inside(self, step: str) -> "FieldFault":
        """Put a field name or an index at the front of the path, and return this fault."""
        self.path = step + self.path
        return self


def quote(value: object) -> str:
    """Return a short, escaped form of a sender's value, fit for an error message."""
    if isinstance(value, int) and value.bit_length() > 64:
        return "a number that large"
    return reprlib.repr(value)


def expected(what: str, value: object) -> FieldFault:
    """Return the fault for a value that is not ``what`` it should be."""
    # Text and containers are named, not shown: a cell's URLs hold passwords.
    shown = value is None or isinstance(value, int | float)
    return FieldFault(
        f"expected {what}, not {quote(value) if shown else 'a ' + type(value).__name__}"
    )


@dataclass(frozen=True, slots=True)
class FieldKind:
    """What a field holds. A value whose type is in ``plain`` is valid without ``check``.

    ``child`` is the class of the objects inside it, and ``item`` the kind of a list's items.
    """

    label: str
    field_type: ovo.FieldType[Any]
    check: Callable[[Any], object]
    plain: frozenset[type] = frozenset()
    child: Any = None
    item: "FieldKind | None" = None

    @property
    def nullable(self) -> bool:
        return NoneType in self.plain

    def field(self, default: object) -> ovo.Field[Any]:
        """Return the oslo field for this kind."""
        if isinstance(self.field_type, ovo.Object):
            # oslo recurses only into fields of this class.
            return ovo.ObjectField(self.child.obj_name(), nullable=self.nullable, default=default)
        return ovo.Field(self.field_type, nullable=self.nullable, default=default)


def kind_of(annotation: Any) -> FieldKind:
    """Return the kind of field that an annotation declares."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (inner,) = (kind_of(arg) for arg in args if arg is not NoneType)
        return replace(inner, label=f"{inner.label} or null", plain=inner.plain | {NoneType})
    if origin is Literal:
        return _choice(args)
    if origin in (list, set):
        return _sequence(origin, kind_of(args[0]))
    if origin is dict:
        return _mapping(kind_of(args[1]))
    if hasattr(annotation, "check_primitive"):
        name = annotation.obj_name()
        return FieldKind(name, ovo.Object(name), annotation.check_primitive, child=annotation)
    return {
        str: _plain("string", ovo.String(), str),
        bool: _plain("boolean", ovo.Boolean(), bool),
        float: FieldKind("number", ovo.Float(), _check_number),
        int: _integer("integer", -(2**63), 2**63 - 1),
        Amount: _integer("amount", 0, MAX_AMOUNT),
        Uuid: FieldKind("UUID", ovo.UUID(), _check_uuid),
        datetime: FieldKind("time", ovo.DateTime(), _check_time),
    }[annotation]


def _plain(label: str, field_type: ovo.FieldType[Any], python_type: type) -> FieldKind:
    def check(value: object) -> None:
        if not isinstance(value, python_type):
            raise expected(f"a {label}", value)

    return FieldKind(label, field_type, check, frozenset({python_type}))


def _integer(label: str, low: int, high: int) -> FieldKind:
    def check(value: object) -> None:
        if type(value) is not int or not low <= value <= high:
            raise expected(f"a whole number from {low} to {high}", value)

    return FieldKind(label, ovo.Integer(), check)


def _check_number(value: Any) -> None:
    if type(value) not in (float, int) or not -1e300 < value < 1e300:
        raise expected("a finite number", value)


def _check_uuid(value: object) -> None:
    if not isinstance(value, str):
        raise expected("a UUID", value)
    if not _UUID.fullmatch(value):
        raise FieldFault(f"{quote(value)} is not a UUID")


def _check_time(value: Any) -> None:
    try:
        datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise FieldFault("expected a time such as 2024-01-02T03:04:05Z") from None


def _choice(choices: tuple[str, ...]) -> FieldKind:
    def check(value: object) -> None:
        if value not in choices:
            raise FieldFault(f"{quote(value)} is not one of {', '.join(choices)}")

    return FieldKind(f"one of ({', '.join(choices)})", ovo.Enum(choices), check)


def _sequence(container: type, item: FieldKind) -> FieldKind:
    plain, check_item = item.plain, item.check

    def check(values: Any) -> None:
        if not isinstance(values, (list, tuple)):
            raise expected("a list", values)
        if not values:
            return
        if len(values) > MAX_ITEMS:
            raise FieldFault(f"has {len(values)} items, and the limit is {MAX_ITEMS}")
        if plain.issuperset(map(type, values)):
            return
        for index, value in enumerate(values):
            if type(value) not in plain:
                try:
                    check_item(value)
                except FieldFault as fault:
                    raise fault.inside(f"[{index}]") from None

    holder: Any = ovo.List if container is list else ovo.Set
    field_type = holder(item.field_type, nullable=item.nullable)
    label = f"{container.__name__} of {_bracketed(item)}"
    return FieldKind(label, field_type, check, child=item.child, item=item)


def _mapping(item: FieldKind) -> FieldKind:
    plain, check_item = item.plain, item.check

    def check(values: Any) -> None:
        if not isinstance(values, dict):
            raise expected("a dict", values)
        if len(values) > MAX_ITEMS:
            raise FieldFault(f"has {len(values)} items, and the limit is {MAX_ITEMS}")
        for key, value in values.items():
            if type(key) is not str:
                raise expected("a string as each key", key)
            if type(value) not in plain:
                try:
                    check_item(value)
                except FieldFault as fault:
                    raise fault.inside(f"[{quote(key)}]") from None

    field_type = ovo.Dict(item.field_type, nullable=item.nullable)
    return FieldKind(f"dict of {_bracketed(item)}", field_type, check, child=item.child)


def _bracketed(item: FieldKind) -> str:
    return f"({item.label})" if item.nullable else item.label

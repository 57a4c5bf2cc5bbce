"""Building objects from loosely typed dicts, such as Glance's and those of scheduler RPC 4.0."""

from collections.abc import Mapping
from typing import Any, TypeVar

from oslo_versionedobjects import fields as ovo

from .base import NAME, NovaObject, load
from .errors import InvalidRequest
from .fields import MAX_ITEMS, FieldFault, FieldKind, expected, quote

_Object = TypeVar("_Object", bound=NovaObject)


def as_dict(value: object, where: str) -> Mapping[str, Any]:
    """Check that a value is a dict. Null reads as empty, and ``where`` names it in an error."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InvalidRequest(f"{where}: {expected('a dict', value).problem}.")
    _check_size(len(value), where)
    return value


def as_list(value: object, where: str) -> list[Any]:
    """Check that a value is a list. Null reads as empty, and ``where`` names it in an error."""
    if value is None:
        return []
    if not isinstance(value, list | tuple | set | frozenset):
        raise InvalidRequest(f"{where}: {expected('a list', value).problem}.")
    _check_size(len(value), where)
    return list(value)


def build(cls: type[_Object], source: object, where: str) -> _Object:
    """Make a ``cls`` from an object, its primitive, or a plain dict of its fields.

    Unknown keys are skipped, and null leaves a field unset if the field cannot hold it.
    """
    if isinstance(source, cls):
        return source
    values = as_dict(source, where)
    if NAME in values:
        return load(values, cls)
    built = cls()
    for name, kind in cls.kinds.items():
        if name in values and (values[name] is not None or kind.nullable):
            _assign(built, name, kind, values[name], f"{where}.{name}")
    return built


def _assign(target: NovaObject, name: str, kind: FieldKind, value: Any, where: str) -> None:
    if kind.child and value is not None:
        if isinstance(kind.field_type, ovo.List):
            value = [build(kind.child, item, where) for item in as_list(value, where)]
        else:
            value = build(kind.child, value, where)
        setattr(target, name, value)
        return
    try:
        if value is not None:
            value = _reshape(kind, value, where)
        setattr(target, name, value)
        if value is not None:
            kind.check(target.fields[name].to_primitive(target, name, getattr(target, name)))
    except FieldFault as fault:
        raise InvalidRequest(f"{where}{fault.path}: {fault.problem}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InvalidRequest(f"{where}: expected {kind.label}, not {quote(value)}.") from None


def _reshape(kind: FieldKind, value: Any, where: str) -> Any:
    """Turn a JSON list back into a set, and refuse values that oslo would silently change."""
    match kind.field_type:
        case ovo.Set():
            return set(as_list(value, where))
        case ovo.List():
            return [_reshape(kind.item or kind, item, where) for item in as_list(value, where)]
        case ovo.UUID():
            kind.check(value)
        case ovo.Integer() if isinstance(value, bool | float):
            kind.check(int(value) if isinstance(value, float) and value.is_integer() else value)
    return value


def _check_size(size: int, where: str) -> None:
    if size > MAX_ITEMS:
        raise InvalidRequest(f"{where}: has {size} items, and the limit is {MAX_ITEMS}.")

"""Reading and editing primitives without building their objects, which would be far slower.

A primitive is a versioned object as it is sent or stored: a dict with the object's class name, its
version and its fields. No module outside this package knows that dict's keys. These functions
check nothing, so load a primitive that comes from a caller with ``load`` or ``read_spec`` first.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import orjson

from .base import DATA, NAME, NAMESPACE, VERSION, Primitive

Json: TypeAlias = dict[str, Any]


def is_primitive(value: object) -> bool:
    """Return whether a value is a serialised versioned object."""
    # A user's extra specs or hints may have this key, but never with a dict under it.
    return isinstance(value, dict) and isinstance(value.get(DATA), dict)


def class_name_of(primitive: Mapping[str, Any]) -> str:
    """Return the name of the object's class, such as ``Flavor``."""
    name: str = primitive[NAME]
    return name


def fields_of(primitive: Mapping[str, Any] | None) -> Json:
    """Return the object's fields, uncopied. An object that is absent has none."""
    return primitive[DATA] if primitive else {}


def with_fields(primitive: Primitive, /, **fields: object) -> Primitive:
    """Return a shallow copy of a primitive in which the given fields are replaced."""
    return primitive | {DATA: primitive[DATA] | fields}


def make_primitive(class_name: str, version: str, fields: Json) -> Primitive:
    """Return the primitive of an object that has no class here, such as a notification payload."""
    return {NAME: class_name, NAMESPACE: "nova", VERSION: version, DATA: fields}


def field_path(field: str) -> str:
    """Return the JSON path from a primitive to one of its fields, for use in SQL."""
    return f'"{DATA}".{field}'


def field_keys(*fields: str) -> tuple[str, ...]:
    """Return the keys that lead from a primitive, through nested objects, to a field."""
    return tuple(key for field in fields for key in (DATA, field))


# A server's RequestSpec and a migration's flavors are stored as JSON text. The functions below
# take and return that text.


def flavor_of(spec: str) -> str:
    """Return the flavor of a stored RequestSpec."""
    return orjson.dumps(orjson.loads(spec)[DATA]["flavor"]).decode()


def requested_zone_of(spec: str) -> str | None:
    """Return the availability zone that a stored RequestSpec asks for, if it asks for one."""
    zone: str | None = orjson.loads(spec)[DATA].get("availability_zone")
    return zone


def with_flavor(spec: str, flavor: str) -> str:
    """Return a stored RequestSpec with its flavor replaced."""
    return orjson.dumps(with_fields(orjson.loads(spec), flavor=orjson.loads(flavor))).decode()


def without_server_group(spec: str) -> str:
    """Return a stored RequestSpec that belongs to no server group."""
    return orjson.dumps(with_fields(orjson.loads(spec), instance_group=None)).decode()

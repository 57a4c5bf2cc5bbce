"""Versioned objects in Nova's namespace: declaring, checking, loading and backporting them.

A class declares its fields as annotations, which mypy reads and ``register`` turns into oslo's::

    @register
    class Flavor(NovaObject):
        VERSION = "1.2"

        vcpus: Amount
        swap: Amount = field(default=0)
        description: str | None = field(since="1.2")
"""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, overload

from oslo_versionedobjects import base as ovo
from oslo_versionedobjects.exception import InvalidTargetVersion
from oslo_versionedobjects.fields import UnspecifiedDefault

from .errors import InvalidRequest, KilonovaError
from .fields import FieldFault, FieldKind, expected, kind_of, quote

Primitive: TypeAlias = dict[str, Any]
Version: TypeAlias = tuple[int, int]

NAME = "nova_object.name"
NAMESPACE = "nova_object.namespace"
VERSION = "nova_object.version"
DATA = "nova_object.data"
CHANGES = "nova_object.changes"

# A third number marks a fix that leaves the fields alone.
_VERSION = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})(?:\.[0-9]{1,4})?")


class ObjectTooNew(KilonovaError):
    """An object, or one inside it, has a newer version than this release knows."""


@dataclass(frozen=True, slots=True)
class Declaration:
    """What ``field`` records about a field until ``register`` reads it."""

    since: str = "1.0"
    default: object = UnspecifiedDefault


def field(*, since: str = "1.0", default: object = UnspecifiedDefault) -> Any:
    """Give a field the version that added it, or the value that it reads as while unset."""
    return Declaration(since, default)


def parse_version(text: object) -> Version:
    """Return the major and minor numbers of a version, or raise ``InvalidRequest``."""
    match = _VERSION.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise InvalidRequest(f"{quote(text)} is not an object version, such as '1.2'.")
    return int(match[1]), int(match[2])


class NovaObject(ovo.VersionedObject):
    """The base of every object on the wire. An unset field reads as its default, or as None."""

    OBJ_SERIAL_NAMESPACE = "nova_object"
    OBJ_PROJECT_NAMESPACE = "nova"

    # (field, value, version) for each allowed value that was added later than its field.
    NEW_VALUES: ClassVar[tuple[tuple[str, str, str], ...]] = ()

    # oslo's registry is keyed by bare name for the whole process, so sharing it would swap our
    # classes with those of a Nova imported beside us.
    registry: ClassVar[dict[str, type["NovaObject"]]] = {}

    kinds: ClassVar[Mapping[str, FieldKind]]
    since: ClassVar[Mapping[str, Version]]
    known_versions: ClassVar[Mapping[str, Version]]
    _checks: ClassVar[Mapping[str, tuple[frozenset[type], Callable[[Any], object]]]]

    def __init__(self, context: Any = None, **values: Any) -> None:
        if unknown := values.keys() - self.fields.keys():
            raise TypeError(f"{self.obj_name()} has no field {', '.join(sorted(unknown))}")
        super().__init__(context, **values)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.set_fields() == other.set_fields()

    def set_fields(self) -> dict[str, Any]:
        """Return the value of each field that is set."""
        state = vars(self)
        return {name: state[key] for name in self.fields if (key := "_obj_" + name) in state}

    def obj_load_attr(self, attrname: str) -> None:
        """Fill an unset field when it is read. oslo calls this; Nova would query its database."""
        declared = self.fields[attrname]
        if declared.default is not UnspecifiedDefault:
            setattr(self, attrname, copy.deepcopy(declared.default))
        elif declared.nullable:
            setattr(self, attrname, None)
        else:
            raise AttributeError(f"{self.obj_name()}.{attrname} is not set")

    @classmethod
    def obj_class_from_name(cls, objname: str, objver: str) -> type["NovaObject"]:
        found = class_named(objname)
        try:
            if not (isinstance(objver, str) and objver in found.known_versions):
                found._check_version(objver)
        except FieldFault as fault:
            raise _named_error(objname, fault) from None
        return found

    def obj_to_primitive(
        self, target_version: str | None = None, version_manifest: dict[str, str] | None = None
    ) -> Primitive:
        # oslo's own method walks the whole subtree twice at every level to list the changes.
        data: dict[str, Any] = {}
        changes = []
        for name, value in self.set_fields().items():
            data[name] = self.fields[name].to_primitive(self, name, value)
            if name in self._changed_fields or (
                isinstance(value, NovaObject) and CHANGES in data[name]
            ):
                changes.append(name)
        primitive: Primitive = {
            NAME: self.obj_name(),
            NAMESPACE: "nova",
            VERSION: self.VERSION,
            DATA: data,
        }
        if changes:
            primitive[CHANGES] = changes
        if target_version and parse_version(target_version) > parse_version(self.VERSION):
            raise InvalidTargetVersion(version=target_version)
        if target_version or version_manifest:
            own = {self.obj_name(): target_version} if target_version else {}
            type(self)._backport(primitive, {**(version_manifest or {}), **own})
        return primitive

    def obj_make_compatible(self, primitive: dict[str, Any], target_version: str) -> None:
        self.downgrade(primitive, parse_version(target_version))

    @classmethod
    def downgrade(cls, data: dict[str, Any], target: Version) -> None:
        """Rewrite this object's own fields, in place, as version ``target`` had them."""
        for name, added in cls.since.items():
            if target < added:
                data.pop(name, None)
        for name, value, since in cls.NEW_VALUES:
            if data.get(name) == value and target < parse_version(since):
                raise InvalidRequest(
                    f"{cls.obj_name()} {target[0]}.{target[1]} cannot say {name}={value}, "
                    f"which needs version {since}."
                )

    @classmethod
    def children_at(cls, version: Version) -> Mapping[str, str]:
        """Return the versions of other classes that this one's ``version`` implies."""
        return {}

    @classmethod
    def _backport(cls, primitive: Primitive, versions: Mapping[str, str]) -> None:
        """Rewrite a primitive and its children, in place, in the given versions."""
        data = primitive[DATA]
        if (wanted := versions.get(cls.obj_name())) is not None:
            target, current = parse_version(wanted), parse_version(primitive[VERSION])
            if target[0] < current[0]:
                raise InvalidRequest(f"{cls.obj_name()} cannot go back to version {wanted}.")
            if target < current:
                cls.downgrade(data, target)
                primitive[VERSION] = wanted
                versions = {**cls.children_at(target), **versions}
        for name, value in data.items():
            if name in cls.kinds and (child := cls.kinds[name].child):
                for nested in _objects_in(value):
                    child._backport(nested, versions)
        if changes := [name for name in primitive.pop(CHANGES, ()) if name in data]:
            primitive[CHANGES] = changes

    @classmethod
    def check_primitive(cls, primitive: Any) -> None:
        """Raise ``FieldFault`` unless the primitive is well formed. Unknown fields are skipped."""
        try:
            data = primitive[DATA]
            usual = (
                primitive[NAME] == cls.__name__
                and primitive[NAMESPACE] == "nova"
                and primitive[VERSION] in cls.known_versions
                and type(data) is dict
                and type(primitive.get(CHANGES, data)) in (list, dict)
            )
        except (KeyError, TypeError):
            usual = False
        if not usual:
            data = cls._check_envelope(primitive)
        checks = cls._checks
        for name, value in data.items():
            if name in checks:
                plain, check_value = checks[name]
                if type(value) not in plain:
                    try:
                        check_value(value)
                    except FieldFault as fault:
                        raise fault.inside(f".{name}") from None

    @classmethod
    def _check_envelope(cls, primitive: object) -> dict[str, Any]:
        """Check the keys around the fields one by one, to name the fault. Return the fields."""
        if not isinstance(primitive, dict):
            raise expected(f"a {cls.obj_name()} object", primitive)
        for key in (NAME, NAMESPACE, VERSION, DATA):
            if key not in primitive:
                raise FieldFault(f"expected a {cls.obj_name()} object, but {key} is missing")
        if primitive[NAMESPACE] != "nova":
            raise FieldFault(f"unknown object namespace {quote(primitive[NAMESPACE])}")
        if primitive[NAME] != cls.obj_name():
            raise FieldFault(f"expected a {cls.obj_name()} object, not {quote(primitive[NAME])}")
        cls._check_version(primitive[VERSION])
        if not isinstance(changes := primitive.get(CHANGES, []), list | tuple):
            raise expected(f"a list in {CHANGES}", changes)
        if not isinstance(data := primitive[DATA], dict):
            raise expected(f"a dict in {DATA}", data)
        return data

    @classmethod
    def _check_version(cls, text: object) -> None:
        try:
            version, ours = parse_version(text), parse_version(cls.VERSION)
        except InvalidRequest:
            raise FieldFault(f"{quote(text)} is not an object version") from None
        if version > ours:
            problem = f"{cls.obj_name()} {text} is newer than {cls.VERSION}, the newest known here"
            raise FieldFault(problem, too_new=True)
        if version[0] < ours[0]:
            raise FieldFault(f"{cls.obj_name()} {text} is older than any version known here")

    @classmethod
    def _obj_from_primitive(cls, context: Any, objver: str, primitive: Primitive) -> Self:
        loaded = cls(context)
        state, kinds = vars(loaded), cls.kinds
        for name, value in primitive[DATA].items():
            if name not in kinds:
                continue
            if type(value) in kinds[name].plain:  # oslo's setter is slow, and would not change it
                state["_obj_" + name] = value
            else:
                setattr(loaded, name, cls.fields[name].from_primitive(loaded, name, value))
        changes = primitive.get(CHANGES, ())
        loaded._changed_fields = {n for n in changes if isinstance(n, str) and n in kinds}
        loaded.VERSION = objver
        return loaded


class Timestamped(NovaObject):
    """The times of creation and update, which Nova's database rows carry onto the wire."""

    created_at: datetime | None
    updated_at: datetime | None


class SoftDeleted(Timestamped):
    """The fields by which Nova marks a row as deleted without removing it."""

    deleted_at: datetime | None
    deleted: bool = field(default=False)


_Object = TypeVar("_Object", bound=NovaObject)


def register(cls: type[_Object]) -> type[_Object]:
    """Turn a class's annotations into versioned fields, and make it loadable by name."""
    kinds, since, fields = {}, {}, {}
    for owner in cls.__mro__[: cls.__mro__.index(NovaObject)]:
        for name, annotation in inspect.get_annotations(owner, eval_str=True).items():
            if not name.isupper():
                declared = vars(owner).get(name, Declaration())
                if not isinstance(declared, Declaration):
                    declared = Declaration(default=declared)
                kinds[name] = kind_of(annotation)
                since[name] = parse_version(declared.since)
                fields[name] = kinds[name].field(declared.default)
    major, newest = parse_version(cls.VERSION)
    cls.kinds, cls.since, cls.fields = kinds, since, fields
    cls.known_versions = {f"{major}.{minor}": (major, minor) for minor in range(newest + 1)}
    cls._checks = {name: (kind.plain, kind.check) for name, kind in kinds.items()}
    NovaObject.registry[cls.obj_name()] = cls
    return ovo.VersionedObjectRegistry.objectify(cls)


def class_named(name: object) -> type[NovaObject]:
    """Return the registered class of this name, or raise ``InvalidRequest``."""
    if not isinstance(name, str) or name not in NovaObject.registry:
        raise InvalidRequest(f"Unknown object {quote(name)}.")
    return NovaObject.registry[name]


def check(primitive: object, cls: type[NovaObject]) -> None:
    """Raise ``InvalidRequest`` or ``ObjectTooNew``, naming the field, unless this is a ``cls``."""
    try:
        cls.check_primitive(primitive)
    except FieldFault as fault:
        raise _named_error(cls.obj_name(), fault) from None


@overload
def load(primitive: object, expected: type[_Object]) -> _Object: ...
@overload
def load(primitive: object) -> NovaObject: ...
def load(primitive: Any, expected: type[NovaObject] | None = None) -> NovaObject:
    """Check a primitive and build its object, which must be an ``expected`` if that is given."""
    cls = expected or _class_of(primitive)
    check(primitive, cls)
    try:
        return cls.obj_from_primitive(primitive)
    except (ValueError, OverflowError) as error:
        raise InvalidRequest(f"{cls.obj_name()}: {error}") from None


def backport(primitive: object, object_versions: Mapping[str, str]) -> Primitive:
    """Return a copy in which no object is newer than ``object_versions`` says for its class."""
    if not isinstance(object_versions, Mapping):
        raise InvalidRequest("object_versions must map class names to versions.")
    loaded = load(primitive)
    return loaded.obj_to_primitive(version_manifest=dict(object_versions))


def versions_for(name: str) -> dict[str, str]:
    """Return our version of each class that an object called ``name`` can hold, and its own."""
    cls = class_named(name)
    versions = {name: cls.VERSION}
    for kind in cls.kinds.values():
        if kind.child:
            versions |= versions_for(kind.child.obj_name())
    return versions


def _class_of(primitive: object) -> type[NovaObject]:
    if not isinstance(primitive, dict) or NAME not in primitive:
        raise InvalidRequest(f"Expected a versioned object: a dict with the key {NAME}.")
    return class_named(primitive[NAME])


def _objects_in(value: Any) -> list[Primitive]:
    if value is None:
        return []
    if isinstance(value, dict) and NAME in value:
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return [found for item in items for found in _objects_in(item)]


def _named_error(root: str, fault: FieldFault) -> KilonovaError:
    error = ObjectTooNew if fault.too_new else InvalidRequest
    return error(f"{root}{fault.path}: {fault.problem}.")

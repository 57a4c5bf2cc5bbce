"""Nova's ``provider.yaml`` files, which add custom inventories and traits to providers."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import yaml

from ...objects.errors import InvalidProvider
from ...providers import Inventory, ProviderTree
from ...providers.names import check_resource_class, check_trait, check_uuid
from ...providers.provider import MAX_AMOUNT
from ...settings import Settings, SettingsError
from ...settings.parsing.text import UnreadableFile, read_text
from ...text import printable

LOG = logging.getLogger(__name__)

EVERY_NODE = "$COMPUTE_NODE"
MAX_FILES, MAX_FILE_MIB, MAX_ENTRIES, MAX_DEPTH = 1000, 1, 100_000, 20


@dataclass(frozen=True, slots=True)
class _Additions:
    """What one entry of a file adds to a provider."""

    origin: str
    inventories: Mapping[str, Inventory]
    traits: Sequence[str]


class ProviderConfig:
    """The entries of all files, by the name or UUID of their provider."""

    def __init__(self, entries: Mapping[str, _Additions] | None = None) -> None:
        self._entries = entries or {}
        self._unused = set(self._entries) - {EVERY_NODE}

    @contextlib.contextmanager
    def applied(self, tree: ProviderTree, root_uuid: str) -> Iterator[None]:
        """Add the entries to a tree once the driver, which runs inside, has edited it.

        Their inventories are hidden from the driver, so that one of its own shows as a clash.
        """
        for uuid, entry in self._matching(tree, root_uuid):
            stored = tree.data(uuid).inventories
            tree.update_inventory(uuid, {k: stored[k] for k in stored.keys() - entry.inventories})
        yield
        for uuid, entry in self._matching(tree, root_uuid):
            provider = tree.data(uuid)
            if clash := provider.inventories.keys() & entry.inventories:
                raise InvalidProvider(
                    f'{entry.origin}: the driver reports {min(clash)} on "{provider.name}" itself.'
                )
            tree.update_inventory(uuid, {**provider.inventories, **entry.inventories})
            tree.add_traits(uuid, *entry.traits)

    def warn_of_unused(self) -> None:
        """Log, once, each entry whose provider no tree has had so far."""
        while self._unused:
            key = self._unused.pop()
            LOG.warning("%s: there is no provider %r to add to.", self._entries[key].origin, key)

    def _matching(self, tree: ProviderTree, root_uuid: str) -> Iterator[tuple[str, _Additions]]:
        for provider in tree if self._entries else ():
            keys = [key for key in (provider.uuid, provider.name) if key in self._entries]
            self._unused.difference_update(keys)
            if len(keys) > 1:
                first, second = (self._entries[key].origin for key in keys)
                raise InvalidProvider(f'{first} and {second} are both about "{provider.name}".')
            # An entry that names a node replaces the one for every node.
            key = keys[0] if keys else EVERY_NODE if provider.uuid == root_uuid else ""
            if key in self._entries:
                yield provider.uuid, self._entries[key]


def read_provider_config(settings: Settings) -> ProviderConfig:
    """Read each ``*.yaml`` of ``[compute] provider_config_location``. Raises SettingsError."""
    folder = settings.compute.provider_config_location
    where = settings.origin("compute", "provider_config_location") or "[compute]"
    try:
        paths = sorted(path for path in folder.iterdir() if path.match("[!.]*.yaml"))
    except OSError as error:
        if "provider_config_location" in settings.compute.model_fields_set:
            problem = f"provider_config_location is {folder}: {error.strerror}"
            raise SettingsError(printable(f"{where}: {problem}.")) from None
        return ProviderConfig()
    if len(paths) > MAX_FILES:
        raise SettingsError(printable(f"{where}: {folder} has over {MAX_FILES:,} files."))
    entries: dict[str, _Additions] = {}
    for path in paths:
        for key, entry in _read_file(path):
            if (first := entries.setdefault(key, entry)) is not entry:
                problem = f"the provider {key!r} is also described at {first.origin}"
                raise SettingsError(printable(f"{entry.origin}: {problem}."))
    return ProviderConfig(entries)


def _custom(name: str) -> str:
    if not name.startswith("CUSTOM_"):
        raise ValueError(f"only names that start with CUSTOM_ can be added, not {name[:80]!r}")
    return name


_Custom = pydantic.AfterValidator(_custom)
_Class = Annotated[str, _Custom, pydantic.AfterValidator(check_resource_class)]
_Trait = Annotated[str, _Custom, pydantic.AfterValidator(check_trait)]


class _Part(pydantic.BaseModel, extra="allow", defer_build=True):
    """A mapping in a file. As in Nova it may have other keys, which later versions may add."""


class _Inventory(_Part):
    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = MAX_AMOUNT
    step_size: int = 1
    allocation_ratio: float = 1.0

    def inventory(self) -> Inventory:
        return Inventory(**self.model_dump(include=set(_Inventory.model_fields)))

    @pydantic.model_validator(mode="after")
    def _is_valid(self) -> Self:
        self.inventory()
        return self


class _Inventories(_Part):
    additional: list[dict[_Class, _Inventory]] = []


class _Traits(_Part):
    additional: list[_Trait] = []


class _Identification(_Part):
    uuid: str | None = None
    name: Annotated[str, pydantic.Field(min_length=1, max_length=200)] | None = None

    @pydantic.model_validator(mode="after")
    def _names_one_provider(self) -> Self:
        if (self.uuid is None) == (self.name is None):
            raise ValueError("give either a uuid or a name")
        if self.uuid not in (None, EVERY_NODE):
            self.uuid = check_uuid(self.uuid)
        return self


class _Provider(_Part):
    identification: _Identification
    inventories: _Inventories = pydantic.Field(default_factory=_Inventories)
    traits: _Traits = pydantic.Field(default_factory=_Traits)


class _Meta(_Part):
    schema_version: str

    @pydantic.field_validator("schema_version")
    @classmethod
    def _is_known(cls, version: str) -> str:
        if version.partition(".")[0] != "1":
            raise ValueError(f"kilonova reads version 1.0, not {version[:20]}")
        return version


class _File(_Part):
    meta: _Meta
    providers: list[_Provider] = []


def _read_file(path: Path) -> Iterator[tuple[str, _Additions]]:
    lines: dict[tuple[str | int, ...], int] = {(): 1}

    def origin(*keys: str | int) -> str:
        known = next(keys[:n] for n in range(len(keys), -1, -1) if keys[:n] in lines)
        return f"{path}, line {lines[known]}"

    try:
        top = yaml.compose(read_text(path, MAX_FILE_MIB), yaml.BaseLoader)
        parsed = _File.model_validate(_plain(top, (), lines) if top else {})
    except UnreadableFile as error:
        raise SettingsError(printable(str(error))) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise SettingsError(printable(f"{where}: {problem}.")) from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        keys = ".".join(k[:80] for k in first["loc"] if isinstance(k, str) and k != "[key]")
        cause = first["msg"].removeprefix("Value error, ").rstrip(".")
        cause = "expected a mapping" if first["type"] == "model_type" else cause
        problem = f"{keys}: {cause}" if keys else cause
        raise SettingsError(printable(f"{origin(*first['loc'])}: {problem}.")) from None
    for unknown in _unknown_keys(parsed, ()):
        LOG.warning("%s: the key %r is not known, and is ignored.", origin(*unknown), unknown[-1])
    for number, each in enumerate(parsed.providers):
        listed = [item for entry in each.inventories.additional for item in entry.items()]
        inventories = {name: fields.inventory() for name, fields in listed}
        where, named = origin("providers", number), each.identification
        if len(inventories) < len(listed):
            raise SettingsError(printable(f"{where}: a resource class is given twice."))
        yield str(named.uuid or named.name), _Additions(where, inventories, each.traits.additional)


def _plain(node: yaml.Node, keys: tuple[Any, ...], lines: dict[Any, int]) -> object:
    """Return a node as text, lists and dicts, and note the line of each part."""
    lines.setdefault(keys, node.start_mark.line + 1)
    if len(keys) > MAX_DEPTH or len(lines) > MAX_ENTRIES:
        limits = f"it passes the limit of {MAX_DEPTH} levels or {MAX_ENTRIES:,} values"
        raise yaml.MarkedYAMLError(problem=limits, problem_mark=node.start_mark)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, n), lines) for n, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return node.value
    members = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<" or key.value in members:
            problem = "each key must be text, other than <<, and be given once"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        lines[(*keys, key.value)] = key.start_mark.line + 1
        members[key.value] = _plain(value, (*keys, key.value), lines)
    return {key: value for key, value in members.items() if value != ""}


def _unknown_keys(part: object, keys: tuple[str | int, ...]) -> Iterator[tuple[str | int, ...]]:
    children: Any = ()
    if isinstance(part, _Part):
        yield from ((*keys, key) for key in part.model_extra or ())
        children = ((name, getattr(part, name)) for name in type(part).model_fields)
    elif isinstance(part, list | dict):
        children = part.items() if isinstance(part, dict) else enumerate(part)
    for key, child in children:
        yield from _unknown_keys(child, (*keys, key))

"""The two ways to get a fleet: from a file, or as so many hosts of one kind."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...settings import Settings
from ...settings.parsing.text import UnreadableFile, read_text
from ...settings.sections.scheduling import PciAlias
from ...text import printable
from ..model import Fleet, FleetError, FleetHypervisor
from .aggregates import AggregateReader
from .claims import Claims
from .hardware import read_aliases, read_hypervisor
from .hosts import MAX_HOSTS, HostReader
from .instances import InstanceReader, read_groups
from .naming import derived_uuid
from .resources import read_flavors
from .syntax import BadSyntax, line_of, parse
from .trees import TreeReader
from .value import InvalidValue, Value, normal_key

FORMAT = 1
MAX_FILE_MIB = 256
_MAX_WARNINGS = 10  # finding the line of each means parsing the file again

_KEYS = (
    *("hosts", "flavors", "aggregates", "hypervisor", "format"),
    *("cell_uuid", "project_id", "user_id", "seed", "templates"),
    *("pools", "server_groups", "consumers", "allow_overcommit", "pci_aliases"),
)


def read_fleet(path: Path | str, settings: Settings | None = None) -> Fleet:
    """Read a fleet file, in YAML or JSON whatever its name. Raises ``FleetError``.

    The settings give the ``[pci]`` aliases by which its instances hold devices.
    """

    def at(line: int | None, problem: str) -> str:
        return printable(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")

    try:
        text = read_text(Path(path), MAX_FILE_MIB)
        fleet = _fleet(top := Value(parse(text)), settings or Settings())
    except UnreadableFile as error:
        raise FleetError(printable(str(error))) from None
    except BadSyntax as error:
        raise FleetError(at(error.line, f"{error}.")) from None
    except InvalidValue as error:
        raise FleetError(at(line_of(text, error.key_path), str(error))) from None
    found = top.warnings()
    warnings = [at(line_of(text, keys), problem) for keys, problem in found[:_MAX_WARNINGS]]
    if len(found) > _MAX_WARNINGS:
        warnings.append(at(None, f"{len(found) - _MAX_WARNINGS:,} more entries have warnings."))
    return replace(fleet, warnings=tuple(warnings))


def with_aliases(settings: Settings, aliases: Iterable[PciAlias]) -> Settings:
    """Add a fleet's aliases to the settings. One that is configured keeps its meaning."""
    configured = {alias.name for alias in settings.pci.alias}
    if not (added := tuple(alias for alias in aliases if alias.name not in configured)):
        return settings
    pci = settings.pci.model_copy(update={"alias": settings.pci.alias + added})
    return settings.model_copy(update={"pci": pci})


def uniform_fleet(count: int) -> Fleet:
    """Return ``host00000``, ``host00001``, ... each the fake driver's default machine."""
    if not 0 <= count <= MAX_HOSTS:
        raise FleetError(f"The number of hosts must be from 0 to {MAX_HOSTS:,}, not {count}.")
    settings = Settings()
    machine = settings.fake
    hosts = {
        "name": "host{n:05}",
        "count": str(count),
        "zone": settings.default.default_availability_zone,
        "inventories": _amounts(machine.vcpus, machine.memory_mb, machine.disk_gb),
        "traits": list(machine.traits),
    }
    flavors = {
        name: _amounts(size, 2048 * size, 20 * size)
        for name, size in (("small", 1), ("medium", 2), ("large", 4))
    }
    return _fleet(Value({"flavors": flavors, "hosts": [hosts]}), settings)


def _amounts(vcpus: int, memory_mb: int, disk_gb: int) -> dict[str, str]:
    return {"VCPU": str(vcpus), "MEMORY_MB": str(memory_mb), "DISK_GB": str(disk_gb)}


def _fleet(top: Value, settings: Settings) -> Fleet:
    _check_format(top)
    fields = top.fields(_KEYS)
    if "hosts" not in fields:
        top.fail("a fleet needs hosts. For none, write hosts: []")
    flavors = read_flavors(fields.get("flavors"))
    aggregates = AggregateReader(fields.get("aggregates"))
    hypervisor = read_hypervisor(fields.get("hypervisor"), FleetHypervisor())
    overcommit = "allow_overcommit" in fields and fields["allow_overcommit"].flag()
    groups, trees = read_groups(fields.get("server_groups")), TreeReader(aggregates)
    aliases, claims = read_aliases(fields.get("pci_aliases")), Claims(overcommit)
    instances = InstanceReader(flavors, groups, claims, with_aliases(settings, aliases))
    for name, entry in fields["flavors"].members().items() if flavors else ():
        size, specs = flavors[name].resources, flavors[name].extra_specs
        if specs and (problem := instances.needs(size, specs, ()).problem):
            entry.describes("flavor", name)
            # Format 1 allows any extra specs, so only a file that defines aliases is held to them.
            if aliases and not overcommit:
                entry.fail(problem)
            entry.warn(problem)
    pools = trees.pools(fields.get("pools"))
    instances.add_providers(pools)
    hosts = HostReader(hypervisor, aggregates, trees, instances).read(fields["hosts"])
    project_id, user_id = (
        fields[key].text() if key in fields else derived_uuid(key, "fleet")
        for key in ("project_id", "user_id")
    )
    return Fleet(
        cell_uuid=fields["cell_uuid"].uuid() if "cell_uuid" in fields else None,
        project_id=project_id,
        user_id=user_id,
        flavors=flavors,
        aggregates=aggregates.finish({host.name for host in hosts}),
        hosts=hosts,
        pools=pools,
        groups=groups,
        consumers=instances.consumers(fields.get("consumers")),
        allow_overcommit=overcommit or claims.overflowed,
        pci_aliases=aliases,
    )


def _check_format(top: Value) -> None:
    """Refuse a newer format before its keys can be taken for mistakes."""
    for key, node in top.members().items() if isinstance(top.value, dict) else ():
        if normal_key(key) == "format" and not node.is_null and node.whole(1) > FORMAT:
            node.fail(f"this kilonova reads format {FORMAT}, not {node.whole()}. Upgrade it.")

"""The two ways to get a fleet: from a file, or as so many hosts of one kind."""

from pathlib import Path

from ...settings import Settings
from ...settings.parsing.text import UnreadableFile, read_text
from ...text import printable
from ..model import Fleet, FleetError, FleetHypervisor
from .aggregates import AggregateReader
from .claims import Claims
from .hardware import read_hypervisor
from .hosts import MAX_HOSTS, HostReader
from .instances import InstanceReader, read_groups
from .naming import derived_uuid
from .resources import read_flavors
from .syntax import BadSyntax, line_of, parse
from .trees import TreeReader
from .value import InvalidValue, Value, normal_key

FORMAT = 1
MAX_FILE_MIB = 256

_KEYS = (
    *("hosts", "flavors", "aggregates", "hypervisor", "format"),
    *("cell_uuid", "project_id", "user_id", "seed", "templates"),
    *("pools", "server_groups", "consumers", "allow_overcommit"),
)


def read_fleet(path: Path | str) -> Fleet:
    """Read a fleet file, in YAML or JSON whatever its name. Raises ``FleetError``."""
    try:
        text = read_text(Path(path), MAX_FILE_MIB)
        return _fleet(Value(parse(text)))
    except UnreadableFile as error:
        raise FleetError(printable(str(error))) from None
    except BadSyntax as error:
        line, problem = error.line, f"{error}."
    except InvalidValue as error:
        line, problem = line_of(text, error.key_path), str(error)
    where = f"{path}, line {line}" if line else path
    raise FleetError(printable(f"{where}: {problem}"))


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
    return _fleet(Value({"flavors": flavors, "hosts": [hosts]}))


def _amounts(vcpus: int, memory_mb: int, disk_gb: int) -> dict[str, str]:
    return {"VCPU": str(vcpus), "MEMORY_MB": str(memory_mb), "DISK_GB": str(disk_gb)}


def _fleet(top: Value) -> Fleet:
    _check_format(top)
    fields = top.fields(_KEYS)
    if "hosts" not in fields:
        top.fail("a fleet needs hosts. For none, write hosts: []")
    flavors = read_flavors(fields.get("flavors"))
    aggregates = AggregateReader(fields.get("aggregates"))
    hypervisor = read_hypervisor(fields.get("hypervisor"), FleetHypervisor())
    overcommit = "allow_overcommit" in fields and fields["allow_overcommit"].flag()
    groups, trees = read_groups(fields.get("server_groups")), TreeReader(aggregates)
    instances = InstanceReader(flavors, groups, Claims(overcommit))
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
        allow_overcommit=overcommit,
    )


def _check_format(top: Value) -> None:
    """Refuse a newer format before its keys can be taken for mistakes."""
    for key, node in top.members().items() if isinstance(top.value, dict) else ():
        if normal_key(key) == "format" and not node.is_null and node.whole(1) > FORMAT:
            node.fail(f"this kilonova reads format {FORMAT}, not {node.whole()}. Upgrade it.")

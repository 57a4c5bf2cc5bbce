"""``kilonova check``: what a Nova deployment uses that kilonova does not support."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...api.identity.keystone import Keystone
from ...bridge.check.usage import InUse, read_in_use
from ...objects.errors import KilonovaError
from ...rpc.transport.rabbit.brokers import Brokers
from ...scheduler.diagnostics import support
from ...scheduler.filters.cells import DevicesAreCounted
from ...settings import Settings, SettingsError, load_settings
from ...settings.loading import InvalidOptions
from ...settings.options import heading, sections
from ...settings.parsing.ini import read_entries
from ..terminal import counted, say, show_json

# Any option of these sections that kilonova does not read is listed, unless it is below.
_SCHEDULING_SECTIONS = ("scheduler", "filter_scheduler", "metrics")
_ANY = ".*"
# The values at which an option of Nova's changes no decision.
_HARMLESS = {
    ("default", "servicegroup_driver"): "db",
    ("scheduler", "discover_hosts_in_cells_interval"): "-[0-9]+",
    ("scheduler", "driver"): "filter_scheduler",
    ("scheduler", "host_manager"): _ANY,
    ("scheduler", "max_placement_results"): _ANY,
    ("scheduler", "periodic_task_interval"): _ANY,
    ("scheduler", "query_placement_for_availability_zone"): _ANY,
    ("scheduler", "workers"): _ANY,
    ("filter_scheduler", "available_filters"): _ANY,
    ("filter_scheduler", "image_props_weight_setting"): _ANY,  # its multiplier is checked
    ("filter_scheduler", "shuffle_best_same_weighed_hosts"): _ANY,
    ("filter_scheduler", "track_instance_changes"): _ANY,
    # These three only qualify weight_setting.
    ("metrics", "required"): _ANY,
    ("metrics", "weight_multiplier"): _ANY,
    ("metrics", "weight_of_unavailable"): _ANY,
}
_CONSEQUENCES = {
    "servicegroup_driver": "The bridge reads liveness only from the database.",
    "discover_hosts_in_cells_interval": "kilonova does not map new hosts. "
    "Run `nova-manage cell_v2 discover_hosts` when you add one, or from a timer.",
}


@dataclass(frozen=True)
class Finding:
    kind: str  # option, filter, weigher, extra_spec, flavor, aggregate, device or database
    name: str
    where: str
    reason: str


async def check(arguments: Namespace, _defaults: Settings) -> int:
    settings, findings = _load(arguments.nova_conf)
    findings += _ignored_options(arguments.nova_conf)
    findings += _unusable_connections(settings)
    for kind, option in (("filter", "enabled_filters"), ("weigher", "weight_classes")):
        where = settings.origin("filter_scheduler", option) or option
        for name, error in support.lacking(settings, option).items():
            reason = error.removeprefix(f"{where}: ").partition(" It has ")[0]
            findings.append(Finding(kind, name, where, reason))
    in_use = await read_in_use(settings)
    findings += _in_databases(settings, in_use)

    if arguments.json:
        show_json({"flavors_checked": len(in_use.flavors), "unsupported": findings})
    else:
        for each in findings:
            say(f"{each.kind.replace('_', ' ')} {each.name}: {each.where}", f"    {each.reason}")
        checked = f"the options and {counted(len(in_use.flavors), 'flavor')}"
        verdict = counted(len(findings), "obstacle") if findings else "nothing that kilonova lacks"
        say(f"Checked {checked}, and found {verdict}.")
    return 1 if findings else 0


def _load(files: Sequence[Path]) -> tuple[Settings, list[Finding]]:
    """List the values that would stop a service, and go on without them."""
    refused: dict[tuple[str, str], tuple[str, str]] = {}
    while True:
        try:
            settings = load_settings(files, without=refused.keys())
        except InvalidOptions as error:
            if error.problems.keys() <= refused.keys():
                raise
            refused |= error.problems
        else:
            return settings, [
                Finding("option", f"{heading(section)} {option}", origin, reason)
                for (section, option), (origin, reason) in refused.items()
            ]


def _ignored_options(files: Sequence[Path]) -> Iterator[Finding]:
    ours = {(name, option) for name, model in sections().items() for option in model.model_fields}
    entries = {(e.section, e.option): e for path in files for e in read_entries(path)}
    for key, entry in entries.items():
        matters = key in _HARMLESS or (entry.section in _SCHEDULING_SECTIONS and key not in ours)
        is_harmless = re.fullmatch(f"|<None>|{_HARMLESS.get(key, '')}", entry.value, re.DOTALL)
        if matters and not is_harmless and entry.option.isidentifier():
            reason = _CONSEQUENCES.get(entry.option, "kilonova would ignore it.")
            yield Finding("option", f"{heading(key[0])} {key[1]}", entry.origin, reason)


def _unusable_connections(settings: Settings) -> Iterator[Finding]:
    """These would otherwise show only when Placement has been stopped. Nothing is contacted."""
    if settings.keystone_authtoken.in_use:
        try:
            Keystone(settings.keystone_authtoken).close()
        except SettingsError as error:
            yield Finding("option", "[keystone_authtoken]", "the login to Keystone", str(error))
    if settings.default.transport_url.startswith("rabbit:"):
        try:
            Brokers(settings)
        except KilonovaError as error:
            yield Finding("option", "[oslo_messaging_rabbit]", "the broker", str(error))


def _in_databases(settings: Settings, in_use: InUse) -> Iterator[Finding]:
    trial = support.FlavorTrial(settings)
    for flavor in in_use.flavors:
        sizes = {"vcpus": flavor.vcpus, "memory_mb": flavor.memory_mb, "root_gb": flavor.root_gb}
        for key, reason in trial.faults(sizes, flavor.extra_specs):
            yield Finding(
                "extra_spec" if key else "flavor", key or "as a whole", flavor.where, reason
            )
    for name, key in in_use.aggregate_keys:
        if support.ignores_aggregate_key(key):
            yield Finding("aggregate", key, f"the aggregate {name!r}", "kilonova would ignore it.")
    if hosts := in_use.hosts_with_port_devices:
        where = f"{counted(len(hosts), 'host')}, such as {hosts[0]!r}"
        yield Finding("device", "physical_network", where, f"{DevicesAreCounted.reason.text}.")
    for where, reason in in_use.unread.items():
        yield Finding("database", "not read", where, reason)

"""Checking a Nova deployment before a switch to kilonova.

``bridge/check/`` reads the deployment, and ``rehearsal`` logs in to its servers. This module tries
what they found on the scheduler, as the bridge may not import another service.
"""

import asyncio
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..bridge.check.finding import Finding
from ..bridge.check.options import load_usable_settings, option_findings
from ..bridge.check.placement import NovaLogin
from ..bridge.check.traits import names_in, why_no_host
from ..bridge.check.usage import InUse, read_in_use
from ..objects.errors import KilonovaError, Unavailable
from ..objects.spec_view import NetworkRequestView
from ..rpc.levels import Levels
from ..scheduler.diagnostics import support
from ..scheduler.request.neutron import Neutron
from ..settings import Settings, SettingsError
from .rehearsal import try_brokers, try_keystone, try_store


async def check_deployment(nova_conf: Sequence[Path]) -> tuple[list[Finding], int]:
    """Return the obstacles to a switch, with notes, and how many flavors were tried."""
    settings, findings = load_usable_settings(nova_conf)
    findings += option_findings(settings, nova_conf)
    findings += _refused_at_start(settings)
    nova, trial = NovaLogin(nova_conf), support.FlavorTrial(settings)
    of_brokers, of_store, (of_keystone, logged_in), of_neutron, in_use = await asyncio.gather(
        try_brokers(settings),
        try_store(settings),
        try_keystone(settings, nova),
        _try_neutron(settings),
        read_in_use(settings),
    )
    findings += [*of_brokers, *of_store, *of_keystone, *of_neutron, *_in_databases(trial, in_use)]
    if logged_in:
        findings += await _without_a_host(trial, in_use, nova)
    return findings, len(in_use.flavors)


def _refused_at_start(settings: Settings) -> Iterator[Finding]:
    for kind, option in (("filter", "enabled_filters"), ("weigher", "weight_classes")):
        where = settings.origin("filter_scheduler", option) or option
        for name, error in support.lacking(settings, option).items():
            reason = error.removeprefix(f"{where}: ").partition(" It has ")[0]
            yield Finding(kind, name, where, reason)
    try:
        Levels(settings)
    except SettingsError as error:
        yield Finding("option", "[upgrade_levels]", "the caps on RPC versions", str(error))


async def _try_neutron(settings: Settings) -> list[Finding]:
    """Ask for the segments of a network that does not exist, if the scheduler will ask Neutron."""
    if settings.scheduler.query_placement_for_routed_network_aggregates:
        try:
            await Neutron(settings.neutron).segments([NetworkRequestView(None, str(uuid.uuid4()))])
        except Unavailable as error:
            return [Finding("option", "[neutron]", "the lookup of routed networks", str(error))]
    return []


def _in_databases(trial: support.FlavorTrial, in_use: InUse) -> Iterator[Finding]:
    for flavor in in_use.flavors:
        for key, reason in trial.faults(flavor.sizes, flavor.extra_specs):
            yield Finding(
                "extra_spec" if key else "flavor", key or "as a whole", flavor.where, reason
            )
    for name, key in in_use.aggregate_keys:
        if support.ignores_aggregate_key(key):
            yield Finding("aggregate", key, f"the aggregate {name!r}", "kilonova would ignore it.")
    for where, reason in in_use.unread.items():
        yield Finding("database", "not read", where, reason)


async def _without_a_host(
    trial: support.FlavorTrial, in_use: InUse, nova: NovaLogin
) -> list[Finding]:
    """List the flavors whose traits no host has. One that no server has gets only a note."""
    requests = [(f, r) for f in in_use.flavors if (r := trial.request(f.sizes, f.extra_specs))]
    names = {name for _, request in requests for name in names_in(request)}
    try:
        hosts = await asyncio.to_thread(nova.host_traits, names)
    except KilonovaError as error:
        return [Finding("database", "not read", "Placement", str(error))]
    return [
        Finding("flavor", "without a host", flavor.where, reason, is_note=not flavor.has_servers)
        for flavor, request in requests
        if (reason := why_no_host(request, hosts))
    ]

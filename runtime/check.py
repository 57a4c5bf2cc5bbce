"""Checking a Nova deployment before a switch to kilonova.

``bridge/check/`` reads the deployment. This module tries what it found on the scheduler, the API
and the transport, as the bridge may not import another service.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..api.identity.keystone import Keystone
from ..bridge.check.finding import Finding
from ..bridge.check.options import ignored_options, load_usable_settings
from ..bridge.check.usage import InUse, read_in_use
from ..objects.errors import KilonovaError
from ..rpc.transport.rabbit.brokers import Brokers
from ..scheduler.diagnostics import support
from ..scheduler.request import neutron
from ..settings import Settings, SettingsError


async def check_deployment(nova_conf: Sequence[Path]) -> tuple[list[Finding], int]:
    """Return what the deployment uses that kilonova lacks, and how many flavors were checked."""
    settings, findings = load_usable_settings(nova_conf)
    findings += ignored_options(nova_conf)
    findings += _unusable_connections(settings)
    findings += _missing_plugins(settings)
    in_use = await read_in_use(settings)
    findings += _in_databases(settings, in_use)
    return findings, len(in_use.flavors)


def _missing_plugins(settings: Settings) -> Iterator[Finding]:
    for kind, option in (("filter", "enabled_filters"), ("weigher", "weight_classes")):
        where = settings.origin("filter_scheduler", option) or option
        for name, error in support.lacking(settings, option).items():
            reason = error.removeprefix(f"{where}: ").partition(" It has ")[0]
            yield Finding(kind, name, where, reason)


def _unusable_connections(settings: Settings) -> Iterator[Finding]:
    """Check the options for Keystone, Neutron and the broker, without contacting any.

    A mistake in them would otherwise show only when Placement has been stopped.
    """
    if settings.keystone_authtoken.in_use:
        try:
            Keystone(settings.keystone_authtoken).close()
        except SettingsError as error:
            yield Finding("option", "[keystone_authtoken]", "the login to Keystone", str(error))
    if settings.scheduler.query_placement_for_routed_network_aggregates:
        try:
            neutron.client_for(settings.neutron)
        except SettingsError as error:
            yield Finding("option", "[neutron]", "the lookup of routed networks", str(error))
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
    for where, reason in in_use.unread.items():
        yield Finding("database", "not read", where, reason)

"""Logging in to the broker, the store and Keystone for ``kilonova check``, as the services will.

A mistake in any of these would otherwise show only once nova-scheduler and Placement have stopped.
"""

import asyncio
import contextlib
from collections.abc import Iterator

from ..api.common.auth import Caller
from ..api.common.errors import ApiError
from ..api.identity.keystone import Keystone
from ..api.placement.policy import Policy
from ..api.placement.rules import RULE_OF_ROUTE
from ..bridge.check.finding import Finding
from ..bridge.check.placement import NovaLogin
from ..objects.errors import KilonovaError, Unavailable
from ..rpc.transport.rabbit.brokers import Brokers
from ..settings import Settings, SettingsError
from ..store import migrations
from ..store.engine.database import Database

_AUTHTOKEN = "[keystone_authtoken]"
_RULES_SHOWN = 3


async def try_brokers(settings: Settings) -> list[Finding]:
    """Log in to every broker that ``transport_url`` lists."""
    if not settings.default.transport_url.startswith("rabbit:"):
        return [_not_tried("broker", "[DEFAULT] transport_url", "It names no RabbitMQ.")]
    try:
        brokers = Brokers(settings)
    except KilonovaError as error:
        return [Finding("option", "[oslo_messaging_rabbit]", "the broker", str(error))]
    failures = await brokers.failures()
    return [Finding("broker", "no login", url, f"{cause}.") for url, cause in failures.items()]


async def try_store(settings: Settings) -> list[Finding]:
    """Log in to kilonova's own database, which need have no schema yet."""
    option = "[kilonova_database] connection"
    if settings.kilonova_database.connection is None:
        return [_not_tried("database", option, "Give kilonova.conf as a second --config-file.")]
    try:
        database = Database(settings)
        try:
            if database.address.file is None:
                await database.reach(keep_trying=False)
            await migrations.stored_revision(database)  # it refuses Nova's and Placement's
        finally:
            await database.close()
    except (KilonovaError, SettingsError) as error:
        return [Finding("database", "no login", option, str(error))]
    return []


async def try_keystone(settings: Settings, nova: NovaLogin) -> tuple[list[Finding], bool]:
    """Have Nova's token checked as the API will. Also return whether Nova could log in."""
    token, findings = None, []
    if not nova.is_configured:
        findings.append(
            _not_tried("login", "[placement]", "Nova's roles and hosts' traits need it.")
        )
    else:
        try:
            token = await asyncio.to_thread(nova.log_in)
        except KilonovaError as error:
            findings.append(Finding("login", "[placement]", "Nova's login", str(error)))
    if settings.keystone_authtoken.in_use:
        findings += await _check_token(settings, token)
    elif token:
        reason = "It has no auth_url, so kilonova's API would accept none of Nova's tokens."
        findings.append(Finding("option", _AUTHTOKEN, "the login to Keystone", reason))
    return findings, token is not None


async def _check_token(settings: Settings, token: str | None) -> list[Finding]:
    try:
        keystone = Keystone(settings.keystone_authtoken)
    except SettingsError as error:
        return [Finding("option", _AUTHTOKEN, "the login to Keystone", str(error))]
    with contextlib.closing(keystone):
        try:
            # To check any text at all, the API's own user has to log in.
            checked = await keystone.check(token or "none")
        except Unavailable:
            reason = f"The API could not use Keystone: {keystone.problem}."
            return [Finding("login", _AUTHTOKEN, "the login to Keystone", reason)]
    if checked:
        return list(_missing_roles(settings, checked[0]))
    reason = f"The Keystone of {_AUTHTOKEN} does not accept Nova's token."
    return [Finding("login", "[placement]", "Nova's login", reason)] if token else []


def _missing_roles(settings: Settings, nova: Caller) -> Iterator[Finding]:
    """Try Nova's token against the rule of each of Placement's routes."""
    try:
        policy = Policy(settings)
    except SettingsError as error:
        yield Finding("option", "[oslo_policy]", "Placement's policy", str(error))
        return
    refused = []
    for rule in dict.fromkeys(RULE_OF_ROUTE.values()):
        try:
            policy.check(rule, nova, {"project_id": nova.project_id})
        except ApiError:
            refused.append(rule)
    if refused:
        more = f" and {len(refused) - _RULES_SHOWN} more" if len(refused) > _RULES_SHOWN else ""
        yield Finding(
            "roles",
            ", ".join(sorted(nova.roles)) or "none",
            "the user of [placement]",
            f"Placement's policy would refuse it {', '.join(refused[:_RULES_SHOWN])}{more}. Give "
            "the user the role service, or give kilonova the [oslo_policy] that Placement has. "
            "Through 2024.1, that is enforce_new_defaults = false unless it says otherwise.",
        )


def _not_tried(kind: str, where: str, reason: str) -> Finding:
    return Finding(kind, "not tried", where, reason, is_note=True)

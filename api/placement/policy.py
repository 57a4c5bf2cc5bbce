"""Placement's policy: the default rules and the operator's, evaluated by oslo.policy."""

import functools
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from oslo_config import cfg
from oslo_policy import policy

from ...settings import Settings, SettingsError
from ..common.auth import Caller
from ..common.errors import ApiError
from .policy_files import files_in, locate, read_rules
from .rules import DEFAULTS, OLD_DEFAULTS, RULE_OF_ROUTE

LOG = logging.getLogger(__name__)
_KEPT_DECISIONS = 1024

_Target = tuple[tuple[str, object], ...]
_Decide = Callable[[str, Caller, _Target], bool]


class Policy:
    """Decides who may use each route. A file that changes is read again, as Placement does."""

    def __init__(self, settings: Settings) -> None:
        """Raise ``SettingsError`` if a policy file is faulty."""
        self._options = settings.oslo_policy
        self._places = locate(settings)
        self._versions = self._file_versions()
        self._allows = self._load()

    def check(self, rule: str, caller: Caller, target: Mapping[str, object]) -> None:
        """Refuse with 403 unless the rule admits the caller."""
        if self._places:
            self._follow_files()
        if self._options.enforce_scope and (caller.system_scope or caller.domain_id):
            raise ApiError(403, "This needs a token that is scoped to a project.")
        if not self._allows(rule, caller, tuple(target.items())):
            raise ApiError(403, f"Policy does not allow this. The rule is {rule}.")

    def _follow_files(self) -> None:
        if (versions := self._file_versions()) != self._versions:
            self._versions = versions
            try:
                self._allows = self._load()
            except SettingsError as error:
                LOG.error("Placement's policy stays as it was. %s", error)

    def _file_versions(self) -> dict[Path, tuple[int, int] | None]:
        return {path: _version(path) for path in files_in(self._places)}

    def _load(self) -> _Decide:
        own = {name: rule for path in self._versions for name, rule in read_rules(path).items()}
        rules = (DEFAULTS if self._options.enforce_new_defaults else OLD_DEFAULTS) | own
        files = ", ".join(map(str, self._versions))
        referenced = set(re.findall(r"\brule:([^\s()]+)", " ".join(rules.values())))
        if undefined := referenced - rules.keys():
            raise SettingsError(f"{files}: rule:{min(undefined)} is used, but is not defined.")
        configuration = cfg.ConfigOpts()
        configuration([], default_config_files=[], default_config_dirs=[], use_env=False)
        parsed = policy.Rules.from_dict(rules)
        enforcer = policy.Enforcer(configuration, rules=parsed, use_conf=False)
        if not enforcer.check_rules():
            raise SettingsError(f"{files}: some rules refer to each other in a circle.")
        if unused := own.keys() - referenced - set(RULE_OF_ROUTE.values()):
            LOG.warning("%s: no route uses %s.", files, ", ".join(sorted(unused)))
        if own:
            LOG.info("Read %d of Placement's policy rules from %s.", len(own), files)

        # No rule may ask a server, so the same question always has the same answer.
        @functools.lru_cache(_KEPT_DECISIONS)
        def allows(rule: str, caller: Caller, target: _Target) -> bool:
            return bool(enforcer.enforce(rule, dict(target), _credentials(caller)))

        return allows


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size


def _credentials(caller: Caller) -> dict[str, object]:
    """Return what a rule may test, under oslo.context's names."""
    values = _identity(caller) | {
        "system_scope": caller.system_scope,
        "domain_id": caller.domain_id,
        "is_admin_project": caller.is_admin_project,
    }
    if caller.service:
        values |= {f"service_{name}": value for name, value in _identity(caller.service).items()}
    return values


def _identity(caller: Caller) -> dict[str, object]:
    return {
        "user_id": caller.user_id,
        "user_domain_id": caller.user_domain_id,
        "project_id": caller.project_id or None,
        "project_domain_id": caller.project_domain_id,
        "roles": list(caller.roles),
    }

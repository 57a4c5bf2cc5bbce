"""The filter for extra specs that test a host's capabilities."""

from collections.abc import Iterator, Sequence

import numpy as np
import os_traits

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Compound, Filter, Reason
from .conditions import condition
from .host_state import NAMES, NOT_KEPT, OF_PROFILE, OF_USAGE, kind_of, look_up, values


class ComputeCapabilitiesFilter(Compound):
    """Hosts that have every capability that the flavor's extra specs ask for."""

    def parts(self, query: Query) -> Iterator[Filter]:
        for key, wanted in query.flavor.extra_specs:
            if key == "hw:maxphysaddr_bits":
                yield Capability(key, ("cpu_info", "maxphysaddr", "bits"), f">= {wanted}")
            elif key.startswith("capabilities:") or key in NAMES:
                yield Capability(key, key.removeprefix("capabilities:").split(":"), wanted)
            elif ":" not in key:
                yield StatIfPresent(key, wanted)


class Capability(Filter):
    """Hosts that meet one extra spec about a capability."""

    def __init__(self, key: str, path: Sequence[str], wanted: str) -> None:
        self.name, *self.path = path
        self.test, self.key = condition(key, wanted), (Capability, *path, wanted)
        # Our own agents also report a bare metal node's capabilities as traits, one for each value.
        self.trait = os_traits.normalize_name(f"CAPABILITY_{self.name}_{wanted}")
        self.is_kept = self.name not in NOT_KEPT
        self.follows_usage = self.name in OF_USAGE
        self.reason = _reason(key, wanted)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        if self.name in OF_USAGE:
            distinct, places = np.unique(OF_USAGE[self.name](hosts), return_inverse=True)
            kind = kind_of(self.name)
            return np.array([self._met_by(kind(value)) for value in distinct], np.bool_)[places]
        return hosts.remembered(self.key, self._find)

    def miss(self, host: Hosts, query: Query) -> str:
        name = repr(self.name[:80])
        if not self.is_kept:
            return f"the flavor asks about {name}, which kilonova does not know of any host"
        if self.name in NAMES or self.name in dict(host.details()[0].stats):
            return self.reason.text
        return f"it lacks the capability {name}, or the trait {self.trait[:160]} for it"

    def _find(self, every: Hosts) -> Mask:
        if read := OF_PROFILE.get(self.name):
            passing = every.where(lambda host: self._met_by(read(host)))
        elif self.name in NAMES:
            passing = np.array([*map(self._met_by, values(every, [self.name]))], np.bool_)
        else:
            passing = every.index.traits.where(
                lambda names: not self.path and self.trait in names.root, every.rows
            )
        for row, value in _stats(every, self.name).items():
            passing[row] = self._met_by(value) or (self.name not in NAMES and passing[row])
        return passing

    def _met_by(self, value: object) -> bool:
        found = look_up(value, self.path)
        return found is not None and self.test(str(found))


class StatIfPresent(Filter):
    """Hosts that meet an extra spec without a prefix, or that report no capability of its name."""

    def __init__(self, key: str, wanted: str) -> None:
        self.name, self.wanted, self.reason = key, wanted, _reason(key, wanted)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.remembered((StatIfPresent, self.name, self.wanted), self._find)

    def _find(self, every: Hosts) -> Mask:
        passing = np.ones(len(every), np.bool_)
        for row, value in _stats(every, self.name).items():
            passing[row] = condition(self.name, self.wanted)(value)
        return passing


def _stats(every: Hosts, name: str) -> dict[int, str]:
    """Return, by row, the value of one of the capabilities in a node's stats."""
    rows = every.index.rows
    return {
        rows[uuid]: value
        for uuid, details in every.index.details.items()
        for key, value in details.stats
        if key == name and uuid in rows
    }


def _reason(key: str, wanted: str) -> Reason:
    text = f"the host does not meet the flavor's {key[:80]!r} of {wanted[:80]!r}"
    return Reason("host.capabilities", text)

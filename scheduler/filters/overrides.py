"""Options that an aggregate's metadata may set for its own hosts."""

import logging
import math
from collections.abc import Callable

from ...providers import FloatArray, Hosts
from ...providers.index.index import Profile

LOG = logging.getLogger(__name__)


def per_aggregate(
    hosts: Hosts, option: str, default: float, parse: Callable[[str], float] = float
) -> FloatArray | float:
    """Return each host's value: the least among its aggregates, or else the default.

    As in Nova, one value that is no number puts the host back on the default.
    """
    values = hosts.once(("override", option), lambda: _read(hosts, option, parse))
    if not values:
        return default

    def least(host: Profile) -> float:
        own = [values[uuid] for uuid in host.aggregates if uuid in values]
        return default if any(map(math.isnan, own)) else min(own, default=default)

    return hosts.figures(least, ("override", option, default))


def _read(hosts: Hosts, option: str, parse: Callable[[str], float]) -> dict[str, float]:
    values = {}
    for aggregate in hosts.index.aggregates.values():
        if (text := aggregate.metadata.get(option)) is None:
            continue
        try:
            value = float(parse(text))
        except (ValueError, OverflowError):
            value = math.nan
        if not math.isfinite(value):
            value = math.nan
            LOG.warning(
                "The aggregate %r has %s=%r, which is not a number of the right kind. "
                "Its hosts get the configured value.",
                aggregate.name,
                option,
                text[:64],
            )
        values[aggregate.uuid] = value
    return values

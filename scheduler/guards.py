"""An operator's own rules, held to their contract so that a slip is named and misplaces nothing."""

from typing import Any

import numpy as np

from ..objects.errors import KilonovaError
from ..providers import Hosts
from .filters.base import Filter
from .request.query import Query


class PluginFailed(KilonovaError):
    """An operator's filter or weigher raised, or did not answer for each host."""


def guarded(kind: type) -> type:
    """Return a subclass of the same name, whose answers are checked."""
    is_filter = issubclass(kind, Filter)
    method, dtype = ("passes", np.bool_) if is_filter else ("weigh", np.float64)

    def checked(rule: object, hosts: Hosts, query: Query) -> Any:
        try:
            answer = np.asarray(getattr(kind, method)(rule, hosts, query))
            if answer.shape != (len(hosts),):
                raise ValueError(f"{len(hosts)} entries are needed, not the shape {answer.shape}")
            # A share of a class that the node lacks is no number, and would spoil every score.
            answer = np.nan_to_num(answer.astype(np.float64), nan=0, posinf=0, neginf=0)
        except KilonovaError:
            raise
        except Exception as error:
            raise PluginFailed(f"{kind.__name__}.{method} failed: {error!r}.") from error
        return answer.astype(dtype)

    members: dict[str, object] = {method: checked}
    # A mask that was kept while its figures changed would let through hosts that the rule forbids.
    if is_filter and not any("follows_usage" in vars(c) for c in kind.__mro__ if c is not Filter):
        members["follows_usage"] = True
    return type(kind.__name__, (kind,), members)

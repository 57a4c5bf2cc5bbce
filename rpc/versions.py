"""RPC version numbers, and the caps that operators put on them."""

import re
from collections.abc import Mapping
from functools import lru_cache

from oslo_utils.versionutils import convert_version_to_tuple

from ..objects.errors import InvalidRequest


@lru_cache(maxsize=256)
def is_compatible(served: str, wanted: str) -> bool:
    """Say whether a server of one version takes requests of another: oslo.messaging's rule."""
    have, want = ((*convert_version_to_tuple(v), 0)[:3] for v in (served, wanted))
    return have[0] == want[0] and have >= want


def resolve_cap(cap: str | None, aliases: Mapping[str, str]) -> str | None:
    """Turn a version number or a release name into a number. None and "" mean no cap."""
    if not cap:
        return None
    cap = cap.strip().lower()
    version = aliases.get(cap, cap)
    if not re.fullmatch(r"[0-9]+\.[0-9]+", version):
        raise InvalidRequest(
            f"the version cap {cap!r} is neither a number such as 4.5"
            f" nor one of these releases: {', '.join(aliases)}"
        )
    return version

"""A node's traits, and the record of which traits came from ironic and not from an operator."""

import contextlib
import os
from collections.abc import Iterable, Set
from pathlib import Path

import os_traits
import pydantic

from ....objects.errors import KilonovaError
from ....providers.names import check_trait
from .details import capabilities_of
from .node import IronicNode


def traits_of(node: IronicNode) -> frozenset[str]:
    """Return a node's traits, with one for each of its capabilities.

    A trait that only a newer os-traits knows is left out, as it would stop the whole report.
    """
    known = set()
    named = (os_traits.normalize_name(f"CAPABILITY_{k}_{v}") for k, v in capabilities_of(node))
    for trait in (*node.traits, *named):
        with contextlib.suppress(ValueError):
            known.add(check_trait(trait))
    return frozenset(known)


class ReportedTraits:
    """The traits that the driver has reported for each node.

    They are kept in a file, so that a trait which a node loses while the agent is down is
    withdrawn.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._format = pydantic.TypeAdapter(dict[str, frozenset[str]])
        try:
            self._saved = self._format.validate_json(path.read_bytes()) if path.exists() else {}
        except pydantic.ValidationError:
            raise KilonovaError(
                f"{path} is damaged. Delete it, then check the traits of the nodes' providers."
            ) from None
        self._traits = dict(self._saved)

    def record(self, nodes: Iterable[IronicNode]) -> None:
        """Note the traits that are about to be reported. This may block on the disk."""
        each = ((n.uuid, traits_of(n) | self._traits.get(n.uuid, frozenset())) for n in nodes)
        self._traits = {uuid: traits for uuid, traits in each if traits}
        if self._traits != self._saved:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".new")
            with draft.open("wb") as file:
                file.write(self._format.dump_json(self._traits))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
            self._saved = dict(self._traits)

    def lapsed(self, uuid: str, current: frozenset[str], stored: Set[str]) -> frozenset[str]:
        """Return the traits to withdraw. Each stays ours until a report finds it gone."""
        lapsed = (self._traits.get(uuid, frozenset()) - current).intersection(stored)
        self._traits[uuid] = current | lapsed
        return lapsed

"""What was true when a request was decided. It is cheap to record, and put in words on demand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...objects.messages.diagnostics import Explanation, Funnel, FunnelStep, Remedy, Score, Winner
from ...providers import Mask
from ..filters.base import Filter, Reason

NO_FIT = Reason("providers.no_fit", "no combination of the host's providers meets the request")
UNSUPPORTED = Reason("request.unsupported", "the request needs what kilonova does not place")


@dataclass
class Weighing:
    """What makes up one host's score, with an entry for each weigher."""

    weighers: Sequence[str]
    figures: Sequence[float]
    multipliers: Sequence[float]
    lows: Sequence[float]
    factors: Sequence[float]

    def scores(self) -> list[Score]:
        lines = zip(
            self.weighers, self.figures, self.multipliers, self.lows, self.factors, strict=True
        )
        return [
            Score(name, figure, scaled := (figure - low) * factor, multiplier, scaled * multiplier)
            for name, figure, multiplier, low, factor in lines
        ]


@dataclass
class DecisionTrace:
    """The reasons for one decision, which the HostSelector fills in.

    If the request takes several rounds, it describes the last one.
    """

    funnel: Funnel | None = None
    weighing: Weighing | None = None  # of the first instance's host
    node: str = ""
    hosts: list[str] = field(default_factory=list)  # in a refusal, of those that did find one
    remedies: Sequence[Remedy] = ()
    repeated: bool = False  # the answer was an earlier request's, so nothing was decided

    @classmethod
    def of_unsupported(cls, hosts: int) -> "DecisionTrace":
        """Return the trace of a request that was refused before any filter ran."""
        return cls(Funnel(hosts, [FunnelStep(*UNSUPPORTED, hosts)], 0))

    @property
    def first_reason(self) -> str:
        """The code under which a refusal is counted."""
        if self.funnel is None or self.funnel.left:
            return "request.refused"
        return self.funnel.steps[0].code if self.funnel.steps else "fleet.empty"

    def explanation(self, flavor: str | None, count: int, refusal: str | None) -> Explanation:
        funnel, room_for = self.funnel or Funnel(0, (), 0), len(self.hosts)
        if refusal or self.weighing is None:
            return Explanation(
                flavor, count, room_for, funnel, refusal=refusal, remedies=self.remedies
            )
        scores = self.weighing.scores()
        winner = Winner(self.hosts[0], self.node, sum(s.points for s in scores), scores)
        return Explanation(flavor, count, room_for, funnel, winner, self.hosts)


def funnel_of(nodes: Mask, verdicts: Iterable[tuple[Filter, Mask]], left: int) -> Funnel:
    """Count each host under the first filter that it fails.

    If more than ``left`` hosts pass every filter, the others are counted as having no fit.
    """
    hosts = before = int(np.count_nonzero(nodes))
    steps = []
    for rule, passing in verdicts:
        nodes = nodes & passing
        if (after := int(np.count_nonzero(nodes))) < before:
            steps.append(FunnelStep(*rule.reason, before - after))
            before = after
    if before > left:
        steps.append(FunnelStep(*NO_FIT, before - left))
    return Funnel(hosts, steps, left)

"""Every host's score for a query. After a change, only its rows are computed again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..objects.messages.diagnostics import Funnel
from ..providers import FloatArray, Hosts, Mask
from ..providers.index.columns import Rows
from ..providers.index.delta import IndexDelta
from ..providers.index.index import Index
from .decisions.trace import Weighing, funnel_of
from .filters.base import Filter
from .filters.numa import CellsHave
from .pipeline import Pipeline
from .request.query import Query
from .weighers.base import Weigher

# Scores closer than this are a tie. Ties break at random, or schedulers would all pick one host.
_TIE = 1e-9
_MAX_EDITED = 256  # rows. After more, a new ranking costs less


class Ranking:
    """The filters' verdicts and the weighers' scores of every node, for one query.

    It follows changes of usage. Any other change must be put in ``edited``, or end its use.
    """

    def __init__(
        self, index: Index, pipeline: Pipeline, query: Query, random: np.random.Generator
    ) -> None:
        self._index, self._pipeline, self._query = index, pipeline, query
        self.edited: set[int] = set()  # rows whose host or providers have changed
        hosts = Hosts(index)
        count = len(index.roots)

        self._verdicts = [
            (rule, np.zeros(count, np.bool_) if rule.follows_usage else rule.passes(hosts, query))
            for rule in pipeline.filters(query)
        ]
        self._changing = [(rule, kept) for rule, kept in self._verdicts if rule.follows_usage]
        self._guests = {rule.guest for rule, _ in self._changing if isinstance(rule, CellsHave)}
        self._eligible: Mask = index.is_node[:count].copy()
        for rule, passing in self._verdicts:
            if not rule.follows_usage:
                self._eligible &= passing
        self._funnel: Funnel | None = None  # kept until some host's verdict changes

        weighed = self._weighed()
        self._weighers = [weigher for weigher, _ in weighed]
        self._names = tuple(type(weigher).__name__ for weigher in self._weighers)
        self._multipliers = np.empty((len(weighed), count))
        for line, (_, multiplier) in enumerate(weighed):
            self._multipliers[line] = multiplier
        self._floors = np.array([-np.inf if w.floor is None else w.floor for w in self._weighers])
        self._floors = self._floors[:, np.newaxis]

        self._open: Mask = np.zeros(count, np.bool_)
        self._weights: FloatArray = np.zeros((len(weighed), count))  # a line for each weigher
        for line, weigher in enumerate(self._weighers):
            if not weigher.follows_usage:
                self._weights[line] = weigher.weigh(hosts, query)
        self._scores: FloatArray = np.full(count, -np.inf)
        self._jitter = random.random(count) * _TIE
        self._range: _Range | None = None
        self._position = -1

    @property
    def size(self) -> int:
        """About how many numbers it keeps in memory."""
        return 2 * self._weights.size + (2 + len(self._verdicts) // 8) * self._scores.size

    def prepare(self) -> Iterator[None]:
        """Do the NUMA and PCI fits that the next use needs, and yield after each.

        They are the one part of a ranking whose cost for each host a request can raise.
        """
        for guest in self._guests:
            yield from self._index.numa.check(guest, self._index.changed_since(self._position))

    def best_first(self) -> "RankedRows":
        self.refresh()
        return RankedRows(self._scores.copy())

    def leaders(self, count: int) -> "Leaders":
        """Return the best acceptable rows as they stand now, at most ``count`` of them."""
        self.refresh()
        assert self._range is not None
        worst_last = -self._scores
        is_all = count >= len(worst_last)
        rows = np.arange(len(worst_last)) if is_all else worst_last.argpartition(count)[:count]
        rows = rows[np.argsort(worst_last[rows])]
        rows = rows[self._open[rows]]
        weights, multipliers = self._weights[:, rows].T, self._multipliers[:, rows].T
        lines, scales = (
            zip(weights.tolist(), multipliers.tolist(), strict=True),
            self._range.scales(),
        )
        weighings = [Weighing(self._names, *line, *scales) for line in lines]
        return Leaders(rows.tolist(), self._scores[rows].tolist(), weighings, self._range)

    def in_order(self, leaders: "Leaders", reaches: Sequence[int]) -> int:
        """Count the picks, from the first, that would also have been made one at a time.

        Pick ``n`` is the ``n``th leader, and with its alternates it went as far down the leaders as
        ``reaches[n]``. All but the last pick must be held. A pick stands if the earlier ones have
        left the scale alone, and have fallen below every leader that it took.
        """
        self.refresh()
        if self._range is not leaders.range:
            return 1
        best_earlier = np.maximum.accumulate(self._scores[leaders.rows[: len(reaches) - 1]])
        overtaken = best_earlier >= np.take(leaders.scores, reaches[1:])
        return 1 + int(overtaken.argmax()) if overtaken.any() else len(reaches)

    def accepted(self, row: int) -> bool:
        """Say whether a host passed at the last ``refresh``, whatever was held on it since."""
        if self._position < 0:
            self.refresh()
        return bool(self._open[row])

    def verdicts(self) -> list[tuple[Filter, Mask]]:
        """Return each rule with the hosts that pass it, in the pipeline's order."""
        self.refresh()
        return self._verdicts

    def funnel(self) -> Funnel:
        """Return how many hosts each filter removes."""
        self.refresh()
        if self._funnel is None:
            nodes = self._index.is_node[self._index.all_rows]
            self._funnel = funnel_of(nodes, self._verdicts, int(np.count_nonzero(self._open)))
        return self._funnel

    def weighing(self, row: int) -> Weighing:
        """Return the weights and multipliers behind one row's score."""
        self.refresh()
        assert self._range is not None
        weights, multipliers = self._weights[:, row].tolist(), self._multipliers[:, row].tolist()
        return Weighing(self._names, weights, multipliers, *self._range.scales())

    def rule_out(self, row: int) -> None:
        """Drop a host that passed the filters but has no fit, until its usage next changes."""
        self._open[row] = False
        self._scores[row] = -np.inf
        self._funnel = None

    def invalidate(self) -> None:
        """Have every host assessed again, after a change that is not one of usage."""
        self._position = -1

    def follow_edits(self) -> bool:
        """Run every rule again on the edited rows. Return False if a new ranking is needed."""
        weighed = self._weighed()
        if [w for w, _ in weighed] != self._weighers:
            return False
        rows, self.edited = np.fromiter(self.edited, np.intp), set()
        hosts = Hosts(self._index, rows)
        eligible = self._index.is_node[rows]
        for rule, passing in self._verdicts:
            if not rule.follows_usage:
                passing[rows] = rule.passes(hosts, self._query)
                eligible &= passing[rows]
        self._eligible[rows], self._funnel = eligible, None
        for line, (weigher, multiplier) in enumerate(weighed):
            is_by_host = isinstance(multiplier, np.ndarray)
            self._multipliers[line, rows] = np.take(multiplier, rows) if is_by_host else multiplier
            if not weigher.follows_usage:
                self._weights[line, rows] = weigher.weigh(hosts, self._query)
        self._assess(rows)
        return True

    def _weighed(self) -> list[tuple[Weigher, FloatArray | float]]:
        """Return the weighers that count for some host, with their multipliers."""
        hosts = Hosts(self._index)
        weighed = [(w, w.multiplier(hosts)) for w in self._pipeline.weighers(self._query)]
        return [(w, multiplier) for w, multiplier in weighed if np.any(multiplier)]

    def refresh(self) -> None:
        """Filter and weigh again the rows whose usage has changed."""
        if self._position == self._index.position:
            return
        rows = self._index.changed_since(self._position)
        self._position = self._index.position
        self._assess(rows)

    def _assess(self, rows: Rows) -> None:
        hosts, query = Hosts(self._index, rows), self._query

        passing = self._eligible[rows]
        for rule, kept in self._changing:
            passes = rule.passes(hosts, query)
            passing = passing & passes
            if passes.tobytes() != kept[rows].tobytes():  # the quickest way to compare a few
                kept[rows], self._funnel = passes, None
        if passing.tobytes() != self._open[rows].tobytes():
            self._funnel = None
        weights = self._weights[:, rows].copy()
        for line, weigher in enumerate(self._weighers):
            if weigher.follows_usage:
                weights[line] = weigher.weigh(hosts, query)
        np.maximum(weights, self._floors, out=weights)
        self._open[rows], self._weights[:, rows] = passing, weights

        # Scores are relative to the best and worst weights. Other rows change only if those do.
        if self._range is None or not self._range.is_current(self._weights, self._open, rows):
            self._range = _Range(self._weights, self._open, self._floors)
            rows, passing, weights = self._index.all_rows, self._open, self._weights
        scaled = self._range.scale(weights)
        scores = np.einsum("ij,ij->j", scaled, self._multipliers[:, rows]) + self._jitter[rows]
        self._scores[rows] = np.where(passing, scores, -np.inf)


class _Range:
    """Each weigher's lowest and highest weight among the acceptable hosts, and their rows."""

    def __init__(self, weights: FloatArray, acceptable: Mask, floors: FloatArray) -> None:
        lines, rows = np.arange(len(weights)), np.flatnonzero(acceptable)
        self._low, self._high, self._factor = np.zeros((3, len(weights), 1))
        self._empty = not len(rows)
        if self._empty:
            return
        among = weights.take(rows, axis=1)
        highest, lowest = rows[among.argmax(axis=1)], rows[among.argmin(axis=1)]
        floating = np.isinf(floors[:, 0])
        self._high[:, 0] = weights[lines, highest]
        self._low[:, 0] = np.where(floating, weights[lines, lowest], floors[:, 0])
        np.divide(1, self._high - self._low, out=self._factor, where=self._high > self._low)
        self._holders = (
            np.concatenate([lines, lines[floating]]),
            np.concatenate([highest, lowest[floating]]),
        )
        self._held = weights[self._holders].tolist()

    def is_current(self, weights: FloatArray, acceptable: Mask, changed: Rows) -> bool:
        """Say whether the lowest and highest weights are the same after some rows changed."""
        if self._empty or weights[self._holders].tolist() != self._held:
            return False
        fresh = weights[:, changed]
        outside = ((fresh > self._high) | (fresh < self._low)) & acceptable[changed]
        return all(acceptable[self._holders[1]].tolist()) and not np.count_nonzero(outside)

    def rows(self) -> set[int]:
        """Return the rows that have the lowest and highest weights."""
        return set() if self._empty else set(self._holders[1].tolist())

    def scales(self) -> tuple[list[float], list[float]]:
        """Return what ``scale`` takes from each weigher's weights, and then multiplies them by."""
        return self._low.ravel().tolist(), self._factor.ravel().tolist()

    def scale(self, weights: FloatArray) -> FloatArray:
        return (weights - self._low) * self._factor


@dataclass(frozen=True)
class Leaders:
    """The best rows of a ranking, best first, with what their scores were made of."""

    rows: list[int]
    scores: list[float]
    weighings: list[Weighing]
    range: _Range


class RankedRows:
    """The acceptable rows, best first. Only as many are sorted as are taken."""

    def __init__(self, scores: FloatArray) -> None:
        self._scores = scores

    def pop(self) -> int | None:
        """Remove and return the best remaining row, or None if there is none."""
        if not len(self._scores):
            return None
        row = int(self._scores.argmax())
        if self._scores[row] == -np.inf:
            return None
        self._scores[row] = -np.inf
        return row

    def keep(self, rows: Mask) -> None:
        """Drop every row outside a mask."""
        self._scores[~rows] = -np.inf


class Rankings:
    """A cache of the rankings of recent queries, with a limit on its memory."""

    MAX_RANKINGS = 256
    MAX_NUMBERS = 12_000_000

    def __init__(self, index: Index, pipeline: Pipeline, random: np.random.Generator) -> None:
        self._index, self._pipeline, self._random = index, pipeline, random
        self._recent: dict[Query, Ranking] = {}
        self._structure = index.structure

    def invalidate(self) -> None:
        """Have every ranking assess every host again."""
        for ranking in self._recent.values():
            ranking.invalidate()

    def apply(self, delta: IndexDelta) -> None:
        """Apply a delta to the index, and keep the rankings if it bears only on its own rows."""
        index = self._index
        # A plugin's rule may judge one host by the others.
        may_keep = self._structure == index.structure and not self._pipeline.has_plugins
        rows = _edited_rows(index, delta) if may_keep else None
        index.apply(delta)
        if rows and self._structure != index.structure:
            self._structure = index.structure
            for query, ranking in list(self._recent.items()):
                ranking.edited |= rows
                if len(ranking.edited) > _MAX_EDITED:
                    del self._recent[query]

    def of(self, query: Query) -> Ranking:
        if self._structure != self._index.structure:
            self._structure = self._index.structure
            self._recent.clear()
        ranking = self._recent.pop(query, None)
        if ranking is None or (ranking.edited and not ranking.follow_edits()):
            ranking = Ranking(self._index, self._pipeline, query, self._random)
        if query.neighbours is None:  # a ranking with neighbours suits only one request
            most = min(self.MAX_RANKINGS, self.MAX_NUMBERS // max(ranking.size, 1))
            while self._recent and len(self._recent) >= most:
                del self._recent[next(iter(self._recent))]
            self._recent[query] = ranking
        return ranking


def _edited_rows(index: Index, delta: IndexDelta) -> set[int] | None:
    """Return the rows of the records in a delta, or None if it may change other rows' verdicts."""
    if delta.aggregates or delta.cells or not all(delta.hosts.values()):
        return None
    roots = {*delta.topologies, *delta.details}
    for uuid, new in delta.providers.items():
        old = index.forest.providers.get(uuid, new)
        if new is None or old is None or old.root_uuid != new.root_uuid:
            return None
        # Sharing providers and the segments of routed networks reach hosts through aggregates.
        if any(each.is_pool or (each.aggregates and not each.host_uuid) for each in (old, new)):
            return None
        roots.add(new.root_uuid)
    if not roots <= index.rows.keys():
        return None
    of_hosts = (index.rows_of_host.get(uuid, ()) for uuid in delta.hosts)
    return {index.rows[uuid] for uuid in roots}.union(*of_hosts)

"""A depth-first search that spends nothing on pruning until it meets a dead end.

From then until its next solution, it enters a state only if the bounds allow it and no state
of the same shape has failed. Fitting mixed amounts is bin packing, so some requests stay slow
whatever the pruning: the pauses let a caller give up on them.
"""

from collections.abc import Generator, Hashable, Iterator
from itertools import chain

from .bounds import conditions
from .problem import Problem, Slot, State
from .steps import steps

# A unit of work is one check of one slot on one provider. This many take about a millisecond.
_WORK_PER_PAUSE = 3000
_WORK_PER_STEP = 20
_MAX_REMEMBERED = 200_000  # providers, summed over the shapes of failed states


class Backtracking:
    """The search of one tree's Problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._width = len(problem.providers)
        self._failed: set[Hashable] = set()
        self._work = 0

    def solutions(self) -> Iterator[State | None]:
        """Yield each solved state, and None whenever the caller should be able to pause."""
        start = self._problem.start
        if all(start.options.values()):
            yield from self._explore(_in_filling_order(start), whole=True)
        # The caller may go straight on to another tree, whose count starts from nothing.
        if self._work > _WORK_PER_PAUSE // 10:
            yield None

    def _explore(self, start: State, whole: bool) -> Iterator[State | None]:
        if not start.options:
            yield start
            return
        found, pruning = 0, False
        stack = [(start, steps(self._problem, start), found)]
        while stack:
            state, choices, found_before = stack[-1]
            for step in choices:
                if self._pause_is_due(_WORK_PER_STEP + len(state.options)):
                    yield None
                if step is None:
                    continue
                if not step.options:
                    found, pruning, self._work = found + 1, False, 0
                    yield step
                elif not pruning or (yield from self._is_promising(step)):
                    stack.append((step, steps(self._problem, step), found))
                    break
            else:
                stack.pop()
                if stack and found == found_before:
                    first_dead_end = not (found or pruning)
                    if whole and first_dead_end and not (yield from self._may_be_solved(start)):
                        return
                    pruning = True
                    self._remember_failure(state)

    def _may_be_solved(self, start: State) -> Generator[None, None, bool]:
        """Solve each part alone, so that an impossible one is found before trying combinations."""
        if not (yield from self._is_promising(start)):
            return False
        for part in _parts(start):
            if not (yield from self._is_promising(part)):
                return False
            for solution in self._explore(part, whole=False):
                if solution is not None:
                    break
                yield None
            else:
                return False
        return True

    def _is_promising(self, state: State) -> Generator[None, None, bool]:
        unseen = _shape(self._problem, state) not in self._failed
        for holds in chain([unseen], conditions(state, self._width)):
            if self._pause_is_due(_WORK_PER_STEP + len(state.options) * self._width):
                yield None
            if not holds:
                return False
        return True

    def _remember_failure(self, state: State) -> None:
        if len(self._failed) * self._width > _MAX_REMEMBERED:
            self._failed.clear()
        self._failed.add(_shape(self._problem, state))
        self._work += len(state.options) * self._width

    def _pause_is_due(self, work: int) -> bool:
        self._work += work
        if due := self._work >= _WORK_PER_PAUSE:
            self._work = 0
        return due


def _in_filling_order(state: State) -> State:
    """Keep the slots that bear on each other together, with the hardest to fill first."""
    if all(providers.bit_count() == 1 for providers in state.options.values()):
        return state
    clusters = _clusters(state)

    def rank(slot: Slot) -> tuple[int, int, int]:
        cluster = next(slots for slots in clusters if slots & slot.bit)
        return cluster, state.options[slot].bit_count(), -sum(slot.needs.values())

    return state._replace(options={s: state.options[s] for s in sorted(state.options, key=rank)})


def _clusters(state: State) -> list[int]:
    """Split the slots into sets that compete for no inventory and share no condition."""
    ties = [*state.subtrees, *(cover.slots for cover in state.covers)]
    clusters: dict[int, int] = {}  # each set of slots, with a bit for everything that it touches
    for slot, providers in state.options.items():
        touched = sum(providers << start for start in slot.needs) << len(ties)
        touched |= sum(1 << number for number, tie in enumerate(ties) if tie & slot.bit)
        slots = slot.bit
        for other in [other for other in clusters if clusters[other] & touched]:
            slots |= other
            touched |= clusters.pop(other)
        clusters[slots] = touched
    return list(clusters)


def _parts(state: State) -> Iterator[State]:
    """Yield smaller problems, each of which has a solution if the whole has one."""
    by_class: dict[int, int] = {}
    for slot in state.options:
        for start in slot.needs:
            by_class[start] = by_class.get(start, 0) | slot.bit
    ties = [*state.subtrees, *(cover.slots for cover in state.covers)]
    for slots in sorted({*ties, *by_class.values(), *_clusters(state)}, key=int.bit_count):
        if slots.bit_count() < len(state.options):
            yield State(
                {slot: providers for slot, providers in state.options.items() if slot.bit & slots},
                state.free,
                tuple(cover for cover in state.covers if not cover.slots & ~slots),
                tuple(subtree for subtree in state.subtrees if not subtree & ~slots),
            )


def _shape(problem: Problem, state: State) -> Hashable:
    """Describe what is left to do without naming providers, so that like states are equal."""
    starts = sorted({start for slot in state.options for start in slot.needs})
    # A provider's description is followed by those of its children, while ancestry still matters.
    described: dict[int | None, list[tuple[tuple[int, ...], ...]]] = {None: []}
    for number in sorted(range(len(problem.below)), key=lambda n: problem.below[n].bit_count()):
        slots, wanted = 0, dict.fromkeys(starts, 0)
        for slot, providers in state.options.items():
            if providers >> number & 1:
                slots |= slot.bit
                for start, amount in slot.needs.items():
                    wanted[start] += amount
        children = sorted(described.pop(number, ()))
        own = (
            slots,
            len(children),
            problem.rivals[number] and problem.rivals[number] | 1 << number,
            *[min(state.free[start + number], wanted[start]) for start in starts],
            *[cover.providers >> number & 1 for cover in state.covers],
        )
        parent = problem.parents[number] if state.subtrees else None
        described.setdefault(parent, []).append((own, *chain.from_iterable(children)))
    return (
        sum(slot.bit for slot in state.options),
        state.subtrees,
        tuple(cover.slots for cover in state.covers),
        tuple(sorted(described[None])),
    )

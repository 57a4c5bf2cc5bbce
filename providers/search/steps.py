"""The moves of the search: choosing a subtree, and filling a slot."""

from collections.abc import Iterator

from .problem import Cover, Problem, Slot, State, members


def steps(problem: Problem, state: State) -> Iterator[State | None]:
    """Yield the state after each possible next choice, or None if that choice plainly fails."""
    return _choose_subtree(problem, state) if state.subtrees else _fill_slot(problem, state)


def _choose_subtree(problem: Problem, state: State) -> Iterator[State | None]:
    """Try each provider as the top: one of the slots goes to it, and the rest at or below it.

    A candidate has only one top for each set of slots, so none is found twice.
    """
    slots, later = state.subtrees[0], state.subtrees[1:]
    tops = 0
    for slot, providers in state.options.items():
        if slot.bit & slots:
            tops |= providers
    for top in members(tops):
        options = {
            slot: providers & problem.below[top] if slot.bit & slots else providers
            for slot, providers in state.options.items()
        }
        covers = (*state.covers, Cover(slots, 1 << top))
        possible = all(options.values()) and _enforce(covers, options)
        yield State(options, state.free, covers, later, state.filled) if possible else None


def _fill_slot(problem: Problem, state: State) -> Iterator[State | None]:
    (slot, providers), *rest = state.options.items()
    for number in members(providers):
        bit = 1 << number
        free = state.free.copy()
        for start, amount in slot.needs.items():
            free[start + number] -= amount
        rivals = problem.rivals[number] if slot.resources else 0

        options = {}
        for other, left in rest:
            for start, amount in other.needs.items():
                if free[start + number] < amount:
                    left &= ~bit
            options[other] = left & ~rivals if rivals and other.resources else left

        if covers := state.covers:
            covers = tuple(c for c in covers if not (c.slots & slot.bit and c.providers & bit))
        possible = all(options.values()) and _enforce(covers, options)
        yield (
            State(options, free, covers, (), (*state.filled, (slot, number))) if possible else None
        )


def _enforce(covers: tuple[Cover, ...], options: dict[Slot, int]) -> bool:
    """Say whether every cover can be met. If only one slot can meet one, restrict it to do so."""
    for slots, providers in covers:
        able = [slot for slot, left in options.items() if slot.bit & slots and left & providers]
        if not able:
            return False
        if len(able) == 1:
            options[able[0]] &= providers
    return True

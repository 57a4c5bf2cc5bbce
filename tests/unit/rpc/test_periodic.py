"""Periodic work keeps to its interval, and that of many agents falls on shared ticks."""

import asyncio
import contextlib
import itertools
import statistics

from kilonova.rpc.periodic import every

from tests.simulation.virtual import VirtualLoop, seeded


def times_of_agents(count, interval, seconds):
    """Return when each agent did its work. They start at odd moments."""

    async def run():
        now, times = asyncio.get_running_loop().time, [[] for _ in range(count)]
        async with contextlib.AsyncExitStack() as stack:
            for own in times:

                async def work(own=own):
                    own.append(round(now(), 6))
                    await asyncio.sleep(0.003)

                await asyncio.sleep(0.0137)
                await stack.enter_async_context(every(interval, "Work", work))
            await asyncio.sleep(seconds)
        return times

    with seeded(1), asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(run())


def test_work_is_never_later_than_its_interval():
    gaps = [b - a for own in times_of_agents(50, 10, 100) for a, b in itertools.pairwise(own)]
    assert (min(gaps), max(gaps)) == (9, 10)
    assert 9.4 < statistics.mean(gaps) < 9.6


def test_agents_are_spread_over_the_ticks_of_the_clock():
    times = [each for own in times_of_agents(200, 10, 30) for each in own if 10 <= each < 30]
    assert set(times) == {10 + half / 2 for half in range(40)}
    assert max(map(times.count, times)) < len(times) / 10

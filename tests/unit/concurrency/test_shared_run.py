import asyncio

from kilonova.concurrency import SharedRun


async def call_four_times(failing_run=None):
    """Make three calls while the run of a first is under way. Return the runs and the outcomes."""
    shared, runs = SharedRun(), []

    async def work():
        runs.append(len(runs) + 1)
        await asyncio.sleep(0)
        if runs[-1] == failing_run:
            raise ValueError

    outcomes = await asyncio.gather(*(shared.run(work) for _ in range(4)), return_exceptions=True)
    return runs, [type(outcome) if outcome else None for outcome in outcomes]


async def test_callers_that_arrive_during_a_run_share_the_next():
    assert await call_four_times() == ([1, 2], [None] * 4)


async def test_failed_run_fails_one_caller_and_is_run_again_for_the_rest():
    assert await call_four_times(failing_run=2) == ([1, 2, 3], [None, ValueError, None, None])

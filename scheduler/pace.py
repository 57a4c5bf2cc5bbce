"""How long a selector may work on a request, and when it lets other tasks run."""

import time
from collections.abc import Callable

from ..concurrency import Throttle
from ..objects.errors import InvalidRequest

SEARCH_SECONDS = 10  # of work for one instance, not counting the time that others had meanwhile

# What one request may take of a round, and what one of its instances may.
REQUEST_SECONDS, INSTANCE_SECONDS = 0.25, 0.02
# An instance that needs no more steps than this is slow only if the whole process is.
_PLAIN_STEPS = 8


class Overrun(Exception):
    """A request needs more time than a round can give it."""


class HardSearch(Overrun):
    """Even one instance of a request needs more time than a round can give it."""


class Pace:
    """Rests as a throttle says, and sets no limit.

    A selector awaits ``step`` before each host that it tries, and at each pause of a search.
    """

    def __init__(self, throttle: Throttle) -> None:
        self._throttle = throttle

    def begin_instance(self) -> None:
        """Note that the steps which follow are for another instance."""

    async def step(self) -> None:
        await self._throttle()


class LimitedPace(Pace):
    """Also fails a search that has worked for too long on one instance.

    ``check`` is called at each step, and may raise to end the work.
    """

    def __init__(self, throttle: Throttle, check: Callable[[], None] = lambda: None) -> None:
        super().__init__(throttle)
        self._check = check
        self.begin_instance()

    def begin_instance(self) -> None:
        self._worked, self._resumed = 0.0, time.perf_counter()

    async def step(self) -> None:
        self._check()
        self._worked += time.perf_counter() - self._resumed
        if self._worked > SEARCH_SECONDS:
            raise InvalidRequest(
                f"The search for a host was stopped after {SEARCH_SECONDS} seconds. Ask for fewer "
                "request groups, NUMA cells or devices, or for groups of equal size."
            )
        await self._throttle()
        self._resumed = time.perf_counter()


class RoundPace(Pace):
    """Never rests, and raises Overrun once one request has had its share of a round."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._request_ends: float | None = None

    def begin_instance(self) -> None:
        self._steps, self._began = 0, self._clock()
        if self._request_ends is None:
            self._request_ends = self._began + REQUEST_SECONDS
        elif self._began > self._request_ends:
            raise Overrun

    async def step(self) -> None:
        self._steps += 1
        if self._steps > _PLAIN_STEPS and self._clock() > self._began + INSTANCE_SECONDS:
            raise HardSearch

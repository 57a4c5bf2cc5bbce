"""Writes to providers, hosts and aggregates, from a process of its own, in step with the calls.

They are the changes that the Placement and compute APIs commit. The APIs themselves are left out,
as they would take the cores from the scheduler.
"""

import asyncio
import contextlib
import itertools
import multiprocessing
import random
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import TypeVar

import uvloop
from kilonova.providers.host import AggregateInfo
from kilonova.providers.provider import Provider
from kilonova.settings import Settings
from kilonova.store import Store, open_store
from kilonova.store.inventory.aggregates import HostAggregate, add_aggregate, edit_aggregate
from kilonova.store.inventory.hosts import SetDisabled
from kilonova.store.placement.providers import EditProvider

from .replies import WrongRun

T = TypeVar("T")

CALLS_PER_WRITE = 16
# With this many writes under way the calls wait, so a slow writer cannot make the run easier.
MOST_UNDER_WAY = 32
TRAIT = "HW_CPU_X86_AESNI"


class FleetEditor:
    """Makes one write after another. Each changes something, and none takes much room away."""

    def __init__(self, store: Store, nodes: dict[str, str]) -> None:
        """``nodes`` has the UUID of each host's provider, by the host's name."""
        self._store, self._nodes, self._names = store, nodes, list(nodes)
        self._rng = random.Random(1)
        self._aggregate = AggregateInfo(str(uuid.uuid4()), "maintenance")
        self._disabled: str | None = None

    async def prepare(self) -> None:
        await add_aggregate(self._store, self._aggregate)

    def writes(self) -> Iterator[Callable[[], Awaitable[object]]]:
        """Return the endless series. Computes and Neutron write more often than operators do."""
        providers = [self._edit_inventory, self._toggle_trait] * 2
        operators = (self._toggle_host, self._toggle_member, self._toggle_host, self._edit_metadata)
        return itertools.cycle(write for one in operators for write in (*providers, one))

    def _edit_inventory(self) -> Awaitable[object]:
        def edit(provider: Provider) -> Provider:
            memory = provider.inventories["MEMORY_MB"]
            edited = replace(memory, reserved=memory.reserved ^ 1024)
            return replace(provider, inventories={**provider.inventories, "MEMORY_MB": edited})

        return self._store.write(EditProvider(self._nodes[self._any_host()], edit))

    def _toggle_trait(self) -> Awaitable[object]:
        node = self._nodes[self._any_host()]
        return self._store.write(
            EditProvider(node, lambda p: replace(p, traits=p.traits ^ {TRAIT}))
        )

    def _toggle_host(self) -> Awaitable[object]:
        name = self._disabled or self._any_host()
        self._disabled = None if self._disabled else name
        return self._store.write(SetDisabled(name, self._disabled is not None))

    def _toggle_member(self) -> Awaitable[object]:
        name = self._any_host()
        return self._edit_aggregate(lambda stored: replace(stored, hosts=stored.hosts ^ {name}))

    def _edit_metadata(self) -> Awaitable[object]:
        edited = replace(self._aggregate, metadata={"ticket": str(uuid.uuid4())})
        return self._edit_aggregate(lambda stored: replace(stored, aggregate=edited))

    def _edit_aggregate(self, edit: Callable[[HostAggregate], HostAggregate]) -> Awaitable[object]:
        return edit_aggregate(self._store, self._aggregate.uuid, edit)

    def _any_host(self) -> str:
        return self._rng.choice(self._names)


class Changes:
    """The load generator's end of the pipe to the process that writes."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._under_way = 1  # the process answers once when it is ready
        self._wait(0)

    def along_with(self, calls: Iterator[T]) -> Iterator[T]:
        """Pass calls on, and have a write made for every few of them."""
        for number, call in enumerate(calls):
            if number % CALLS_PER_WRITE == 0:
                self._wait(MOST_UNDER_WAY - 1)
                self._pipe.send(None)
                self._under_way += 1
            yield call
        self._wait(0)

    def _wait(self, most: int) -> None:
        while self._under_way > most:
            try:
                self._pipe.recv()
            except (EOFError, ConnectionError):
                raise WrongRun("a write to the fleet failed, as shown above") from None
            self._under_way -= 1


@contextlib.contextmanager
def changing(database_url: str, hosts: Sequence[tuple[str, str]]) -> Iterator[Changes]:
    """Start the process that writes. ``hosts`` has each host's name and its provider's UUID."""
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_run, args=(database_url, dict(hosts), theirs))
    process.start()
    theirs.close()
    try:
        yield Changes(ours)
    finally:
        process.kill()
        process.join()


def _run(database_url: str, nodes: dict[str, str], pipe: Connection) -> None:
    uvloop.run(_write_when_asked(database_url, nodes, pipe))


async def _write_when_asked(database_url: str, nodes: dict[str, str], pipe: Connection) -> None:
    async def confirm(write: Awaitable[object]) -> None:
        await write
        pipe.send(None)

    asked: asyncio.Queue[None] = asyncio.Queue()
    asyncio.get_running_loop().add_reader(pipe.fileno(), lambda: asked.put_nowait(pipe.recv()))
    settings = Settings.model_validate({"database": {"connection": database_url}})
    async with open_store(settings) as store, asyncio.TaskGroup() as tasks:
        editor = FleetEditor(store, nodes)
        await confirm(editor.prepare())
        for write in editor.writes():
            await asked.get()
            tasks.create_task(confirm(write()))

"""``kilonova api``, ``conductor``, ``scheduler`` and ``compute``: one service in a process."""

from argparse import Namespace

from ...runtime.lifetime import run_until_stopped
from ...runtime.services import compute_service, conductor_service, scheduler_service
from ...settings import Settings


async def api(arguments: Namespace, settings: Settings) -> None:
    from ...runtime.api import api_service  # the other services start sooner without FastAPI

    await run_until_stopped(api_service, arguments, settings)


async def conductor(arguments: Namespace, settings: Settings) -> None:
    await run_until_stopped(conductor_service, arguments, settings)


async def scheduler(arguments: Namespace, settings: Settings) -> None:
    await run_until_stopped(scheduler_service, arguments, settings)


async def compute(arguments: Namespace, settings: Settings) -> None:
    await run_until_stopped(compute_service, arguments, settings)

"""Stopping, starting, pausing and suspending a domain. Each may be done twice."""

import time
from typing import Any

from ....objects.messages.servers import Task
from .connection import LibvirtConnection

POWER_TASKS = frozenset(Task) - {Task.REBUILD, Task.SHELVE}
_SECONDS_TO_SHUT_DOWN = 60.0
_POLL_SECONDS = 0.5


def change_power(connection: LibvirtConnection, domain: Any, task: Task) -> None:
    """Do one of ``POWER_TASKS``. Only a guest that is left running starts with its host."""
    if task in (Task.STOP, Task.REBOOT, Task.HARD_REBOOT):
        _power_off(connection, domain, gently=task is not Task.HARD_REBOOT)
    if task is Task.PAUSE:
        if not _is_paused(connection, domain):
            domain.suspend()
    elif task is Task.SUSPEND:
        if not domain.hasManagedSaveImage():
            domain.managedSave()
    elif task is not Task.STOP:
        if not domain.isActive():
            domain.create()  # from the saved memory, if there is any
        if _is_paused(connection, domain):
            domain.resume()
    domain.setAutostart(task not in (Task.STOP, Task.PAUSE, Task.SUSPEND))


def _power_off(connection: LibvirtConnection, domain: Any, *, gently: bool) -> None:
    with connection.ignoring("OPERATION_INVALID"):  # it is not running
        if gently and not _is_paused(connection, domain):
            domain.shutdown()
            deadline = time.monotonic() + _SECONDS_TO_SHUT_DOWN
            while domain.isActive() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        if domain.isActive():
            domain.destroy()
    if domain.hasManagedSaveImage():
        domain.managedSaveRemove()


def _is_paused(connection: LibvirtConnection, domain: Any) -> bool:
    return bool(domain.state()[0] == connection.api.VIR_DOMAIN_PAUSED)

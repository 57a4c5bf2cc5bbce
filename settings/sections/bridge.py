"""The options for running beside Nova: its API database, our own database, and the bridge."""

import contextlib
import shlex
from typing import Annotated

from pydantic import AfterValidator, Field

from ..urls import check_database_url
from .base import CommaList, Count, PositiveSeconds, Section


def _check_command(command: str) -> str:
    with contextlib.suppress(ValueError):
        if shlex.split(command):
            return command
    raise ValueError("must be a command, with every quote closed")


class OwnDatabaseSettings(Section):
    """Where kilonova keeps its data when `[database]` is Nova's, as it is in a nova.conf."""

    connection: Annotated[str, AfterValidator(check_database_url)] | None = Field(
        default=None,
        repr=False,
        description="kilonova's own database. Unset, it is `[database] connection`.",
    )
    max_pool_size: Count = Field(
        default=5, description="With `connection`, this takes the place of `[database]`'s."
    )


class ApiDatabaseSettings(Section):
    """Nova's API database. `kilonova bridge` and `kilonova check` read it."""

    connection: str | None = Field(
        default=None, repr=False, description="The database, on MariaDB or MySQL."
    )


class BridgeSettings(Section):
    """How `kilonova bridge` follows Nova's databases."""

    poll_interval: PositiveSeconds = Field(
        default=1.0, description="Seconds between reads of what has changed."
    )
    sweep_interval: PositiveSeconds = Field(
        default=60.0,
        description="Seconds between whole comparisons, which find what timestamps do not show.",
    )
    max_lag: PositiveSeconds = Field(
        default=30.0,
        description="Seconds of lag after which the bridge is not ready. A cell that has not "
        "answered for this long takes no new servers.",
    )
    lease_time: PositiveSeconds = Field(
        default=15.0,
        description="Seconds without a report from the running bridge, after which another takes "
        "over.",
    )
    nova_manage: Annotated[str, AfterValidator(_check_command)] | None = Field(
        default=None,
        description="The command that runs nova-manage, with any flags, for "
        "`discover_hosts_in_cells_interval`. Unset, it is `nova-manage` with the bridge's files.",
    )
    accepted_revisions: CommaList = Field(
        default=(),
        description="Revisions of Nova's schemas to accept besides those that kilonova knows.",
    )

"""The copy of a server that is on a host which returns during that server's evacuation.

It must not run beside the new one, but is what a failed evacuation goes back to. So its agent
stops it, once the migration says that it would have to be restored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...objects import SerializedSpec
from ...objects.messages.servers import GuestState, MoveKind, OldCopy, Status
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Migration, Step
from .leases import is_disowned

_UNDECIDED = (Step.SCHEDULE, Step.PREPARE, Step.RECEIVE, Step.CLEAR)


@dataclass(frozen=True, slots=True)
class FindStale:
    """Returns those of its guests that a host must remove or stop."""

    host_uuid: str
    guests: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(self.guests)

    def apply(self, unit: UnitOfWork) -> list[str]:
        return [
            uuid
            for uuid in self.guests
            if is_disowned(unit, uuid, self.host_uuid) or _evacuation(unit, uuid, self.host_uuid)
        ]


@dataclass(frozen=True, slots=True)
class StopOldCopy:
    """Records that a host stops its copy, and describes it. Returns None if it need not."""

    host_uuid: str
    server_uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.server_uuid)

    def apply(self, unit: UnitOfWork) -> OldCopy | None:
        if (migration := _evacuation(unit, self.server_uuid, self.host_uuid)) is None:
            return None
        unit.migrations.put(replace(migration, source_stopped=True))
        server, claim = unit.servers[self.server_uuid], unit.consumers.get(migration.uuid)
        spec = SerializedSpec.from_json(server.request_spec).primitive
        return OldCopy(server.name, migration.source.node, spec, claim.allocations if claim else {})


def _evacuation(unit: UnitOfWork, server_uuid: str, host_uuid: str) -> Migration | None:
    """Return a server's undecided evacuation from this host, if its guest may be running there."""
    operation = unit.operations.get(server_uuid)
    if operation is None or operation.step not in _UNDECIDED:
        return None
    move = unit.migrations.get(operation.uuid)
    if move is None or move.kind is not MoveKind.EVACUATION or move.source.host_uuid != host_uuid:
        return None
    state = unit.servers[server_uuid].state
    # A restore that was cut short may have started a guest that it was then to stop or pause.
    is_in_doubt = move.status_before is Status.ERROR and state is not GuestState.SUSPENDED
    return move if state is None or is_in_doubt else None

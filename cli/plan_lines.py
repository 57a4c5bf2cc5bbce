"""The lines that every plan prints: its moves, and the servers that stay."""

from collections.abc import Iterator, Sequence

from ..objects.messages.diagnostics import PlannedMove, ServerName, UnmovableServer
from .terminal import table


def move_lines(moves: Sequence[PlannedMove]) -> Iterator[str]:
    if moves:
        rows = [(name_of(m.server), m.source, m.destination, m.kind) for m in moves]
        yield from ("", *table(("Server", "From", "To", "By"), rows))


def stuck_lines(servers: Sequence[UnmovableServer]) -> Iterator[str]:
    for stuck in servers:
        yield from ("", f"{name_of(stuck.server)} stays on {stuck.source} ({stuck.code}):")
        yield f"  {stuck.reason}"


def name_of(server: ServerName) -> str:
    return server.name or server.uuid

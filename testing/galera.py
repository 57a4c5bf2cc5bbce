"""A private Galera cluster of three MariaDB nodes, each of which takes writes."""

import contextlib
import shutil
import uuid
from pathlib import Path
from typing import Self

from .databases import MariaDB
from .server import HOST, MissingProgram, free_port

PROVIDER = Path("/usr/lib/galera/libgalera_smm.so")
SIZE = 3
_SYNCED = "Synchronized with group, ready for connections"


class Galera:
    """A cluster that runs inside a `with` block. A node that has stopped cannot join again.

    Its nodes start as copies of one server, and form the cluster together. A node that joined
    later would need a state transfer, for which rsync listens on every address of the machine.
    """

    def __init__(self) -> None:
        if not PROVIDER.exists():
            raise MissingProgram(f"{PROVIDER} was not found: install the package galera-4")
        self.nodes: list[MariaDB] = []

    def __enter__(self) -> Self:
        group = {str(uuid.uuid4()): free_port() for _ in range(SIZE)}
        with contextlib.ExitStack() as stack, MariaDB(*_options(free_port(), [])) as original:
            original.process.wait_for(_SYNCED)
            original.stop()
            self.nodes = [stack.enter_context(_Node(original, name, group)) for name in group]
            for node in self.nodes:
                node.process.wait_for(_SYNCED)
                node.process.wait_for("mariadbd: ready for connections")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def create_database(self) -> list[str]:
        """Return the URLs of a new, empty database: one through each node."""
        first = self.nodes[0]
        url = first.create_database()
        for node in self.nodes:
            node.query("SET wsrep_sync_wait = 1; SELECT * FROM mysql.wsrep_cluster")
        return [url.replace(f":{first.port}/", f":{node.port}/") for node in self.nodes]


class _Node(MariaDB):
    """A copy of a stopped server, whose files say that the group was a cluster before."""

    ready_text = "Starting MariaDB"  # it serves only once the others have started too

    def __init__(self, original: MariaDB, name: str, group: dict[str, int]) -> None:
        super().__init__(*_options(group[name], list(group.values())))
        self._original, self.password = original, original.password
        members = "".join(f"member: {each} 0\n" for each in group)
        self._view = (
            f"my_uuid: {name}\n#vwbeg\nview_id: 3 {min(group)} 1\nbootstrap: 0\n{members}#vwend\n"
        )

    def _prepare(self) -> None:
        shutil.copytree(self._original.folder / "data", self.folder / "data")
        (self.folder / "data/gvwstate.dat").write_text(self._view)
        (self.folder / "init.sql").touch()


def _options(port: int, group: list[int]) -> list[str]:
    """Return a node's options. With no group, it makes a cluster of its own."""
    provider_options = (
        f"gmcast.listen_addr=tcp://{HOST}:{port}",
        f"ist.recv_bind={HOST}",
        "gcache.size=16M",
    )
    return [
        "--binlog-format=ROW",
        "--innodb-autoinc-lock-mode=2",
        "--innodb-log-file-size=16M",
        "--wsrep-on=ON",
        f"--wsrep-provider={PROVIDER}",
        f"--wsrep-provider-options={';'.join(provider_options)}",
        f"--wsrep-cluster-address=gcomm://{','.join(f'{HOST}:{each}' for each in group)}",
        f"--wsrep-node-address={HOST}:{port}",
        "--wsrep-sst-method=skip",
    ]

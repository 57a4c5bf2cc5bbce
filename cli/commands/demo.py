"""``kilonova demo``: place a few servers on a small simulated cloud, and show where and why."""

import json
import logging
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ...fleet import read_fleet
from ...objects import Flavor, InstanceGroup
from ...objects.messages.servers import ServerInfo, Status
from ...rpc import Context
from ...rpc.conductor import ConductorAPI
from ...runtime.cloud import run_cloud
from ...runtime.progress import progress
from ...settings import Settings

_GROUP = "6b696c6f-6e6f-4661-8000-00000000de30"


@dataclass(frozen=True)
class _Request:
    names: Sequence[str]
    vcpus: int
    memory_gb: int
    description: str
    zone: str | None = "east"
    specs: dict[str, str] = field(default_factory=dict)
    apart: bool = False

    async def build(self, conductor: ConductorAPI) -> list[ServerInfo]:
        context = Context()
        flavor = Flavor(
            name="demo",
            vcpus=self.vcpus,
            memory_mb=self.memory_gb * 1024,
            root_gb=20,
            extra_specs=self.specs,
        )
        group = InstanceGroup(uuid=_GROUP, policy="anti-affinity") if self.apart else None
        uuids = await conductor.build_servers(
            context, self.names, flavor, zone=self.zone, group=group
        )
        return await conductor.wait_for_servers(context, uuids)


def _requests() -> list[_Request]:
    vector = "trait:HW_CPU_X86_AVX512F"
    return [
        _Request(
            ["web-1", "web-2", "web-3"], 2, 4, "zone east, never on the same host", apart=True
        ),
        _Request(["database"], 8, 32, "zone west; its first host is faulty", zone="west"),
        _Request(["batch"], 4, 16, "zone east, without AVX-512", specs={vector: "forbidden"}),
        _Request(["render"], 4, 16, "a VGPU, and disk from a pool", None, {"resources:VGPU": "1"}),
        _Request(["training-1"], 16, 64, "AVX-512 and 64 GB", None, {vector: "required"}),
        _Request(["training-2"], 16, 64, "the same again", None, {vector: "required"}),
    ]


async def demo(arguments: Namespace, settings: Settings) -> None:
    logging.getLogger("kilonova").setLevel(logging.ERROR)  # the faulty host is meant to fail
    fleet, requests = read_fleet(Path(__file__).with_name("demo.yaml")), _requests()
    placed: list[tuple[_Request, ServerInfo]] = []
    with tempfile.TemporaryDirectory(prefix="kilonova-demo-") as state:
        async with run_cloud(
            Settings.model_validate({"default": {"state_path": state}}), fleet
        ) as cloud:
            conductor = ConductorAPI(cloud.transport, cloud.settings)
            with progress(
                "Building servers", sum(len(request.names) for request in requests)
            ) as advance:
                for request in requests:
                    placed += [(request, server) for server in await request.build(conductor)]
                    advance(len(request.names))
    if arguments.json:
        print(json.dumps([asdict(server) for _, server in placed], indent=2))
    else:
        _show(len(fleet.hosts), placed)


def _show(hosts: int, placed: Sequence[tuple[_Request, ServerInfo]]) -> None:
    console = Console(highlight=False)
    table = Table("Server", "State", "Host", "Asked for", box=box.SIMPLE_HEAD)
    for request, server in placed:
        state = Text(server.status, "green" if server.status is Status.ACTIVE else "red")
        table.add_row(server.name, state, server.host or "-", request.description)
    console.print(f"{len(placed)} servers on a simulated cloud of {hosts} hosts:", table)
    for _, server in placed:
        if server.fault:
            console.print(
                Text(f"Why {server.name} was refused:", "bold"), Text(server.fault), sep="\n"
            )

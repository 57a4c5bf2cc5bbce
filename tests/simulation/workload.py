"""Users who make every kind of request at random, and remember what became of each."""

from collections import Counter

import sqlalchemy as sa
from kilonova.objects import ImageMeta
from kilonova.objects.errors import (
    Conflict,
    InvalidRequest,
    NotFound,
    NoValidHost,
    OverQuota,
    Unavailable,
)
from kilonova.objects.messages.plans import RebalanceOptions
from kilonova.objects.messages.servers import GuestState, MoveKind, Task
from kilonova.rpc import RPC_FAILURES, Context
from kilonova.rpc.diagnostics import DiagnosticsAPI
from kilonova.store import schema
from kilonova.store.servers.quotas import SetQuotas

from tests.support.clouds import flavor, group

LIMITED, QUOTAS = "limited", {"instances": 2, "cores": 3}  # a project
PINNED = {"hw:cpu_policy": "dedicated"}
_MOVES = {
    MoveKind.COLD: "migrate",
    MoveKind.LIVE: "live_migrate",
    MoveKind.EVACUATION: "evacuate",
}
_REQUESTS = {
    None: [
        *["resize", "migrate", "live_migrate", "live_migrate", "delete"] * 2,
        *("stop", "reboot", "hard_reboot", "pause", "suspend", "rebuild", "shelve"),
    ],
    GuestState.STOPPED: ["start"] * 4 + ["migrate", "resize", "rebuild", "shelve", "delete"],
    GuestState.PAUSED: ["unpause"] * 4 + ["live_migrate", "hard_reboot", "shelve", "delete"],
    GuestState.SUSPENDED: ["resume"] * 4 + ["hard_reboot", "shelve", "delete"],
    GuestState.SHELVED: ["unshelve"] * 5 + ["delete"],
}
KINDS = {"build", "confirm", "revert", "evacuate", "drain", "rebalance"}.union(*_REQUESTS.values())


class Workload:
    def __init__(self, cloud, chance, hosts, most_servers):
        self.cloud, self.chance, self.hosts, self.most_servers = cloud, chance, hosts, most_servers
        self.flavors = [
            flavor(1, root_gb=5),
            flavor(2, root_gb=10),
            flavor(3, root_gb=20),
            flavor(1, root_gb=5, specs={"resources:VGPU": "1"}),
            flavor(2, root_gb=5, specs=PINNED),
        ]
        self.groups = [group("anti-affinity"), group("anti-affinity"), group("affinity")]
        self.accepted = Counter()
        self.unanswered = self.over_quota = 0
        self.built, self.moved, self.deleted = [], [], []
        self.tasks, self.refused = [], []  # the ids of requests
        self.bad_plans = []
        self._planner = DiagnosticsAPI(cloud.transport, cloud.settings)

    async def set_quotas(self):
        await self.cloud.store.write(SetQuotas(LIMITED, QUOTAS))

    async def living(self):
        servers, operations = schema.servers.c, schema.operations.c
        columns = servers.uuid, servers.status, servers.state, servers.host_uuid, operations.step
        query = (
            sa.select(*columns)
            .outerjoin(schema.operations, operations.server_uuid == servers.uuid)
            .where(servers.status != "DELETED")
        )
        return await self.cloud.rows(query.order_by(servers.uuid))

    async def act(self):
        chance, servers = self.chance, await self.living()
        if not servers or (len(servers) < self.most_servers and chance.random() < 0.3):
            return await self.ask("build")
        if chance.random() < 0.03:
            return await self.ask(self._choose(["drain", "rebalance"]))
        # Mostly a server at rest, but a request may come at any step.
        resting = [server for server in servers if server.step in (None, "wait")]
        if not (choice := resting if chance.random() < 0.9 else servers):
            return None
        server = chance.choice(choice)
        if server.step == "wait":
            kinds = ["confirm"] * 4 + ["revert"] * 4 + ["delete"]
        elif server.step or not (server.host_uuid or server.state):
            kinds = ["delete"] * 4 + ["migrate", "stop"]
        else:
            kinds = _REQUESTS[server.state]
        return await self.ask(self._choose(kinds), server.uuid)

    async def ask(self, kind, uuid=None, to=None):
        project = LIMITED if kind == "build" and self.chance.random() < 0.25 else "project"
        context = Context(project_id=project, user_id="user")
        try:
            await self._send(context, kind, uuid, to)
        except (Conflict, InvalidRequest, NotFound, NoValidHost) as refusal:
            self.refused.append(context.request_id)
            self.over_quota += isinstance(refusal, OverQuota)
        except (Unavailable, *RPC_FAILURES):  # it may have been stored, and then has to end too
            self.unanswered += 1
        else:
            self.accepted[kind] += 1

    def _choose(self, kinds):
        """Kinds that are yet to be accepted come first, so that a short run meets them all."""
        return self.chance.choice([kind for kind in kinds if not self.accepted[kind]] or kinds)

    async def _send(self, context, kind, uuid, to):
        chance, conductor = self.chance, self.cloud.conductor
        size = chance.choice(self.flavors)
        to = to or (chance.choice(self.hosts) if chance.random() < 0.2 else None)
        if kind == "build":
            member_of = chance.choice(self.groups) if chance.random() < 0.35 else None
            names = ["server"] * chance.choice([1, 1, 1, 2, 3])
            self.built += await conductor.build_servers(context, names, size, group=member_of)
        elif kind == "delete":
            await conductor.delete_server(context, uuid)
            self.deleted.append(uuid)
        elif kind in ("drain", "rebalance"):
            await self._apply_plan(context, kind)
        elif kind == "resize" or kind in _MOVES.values():
            more = [size] if kind == "resize" else []
            self.moved.append(await getattr(conductor, f"{kind}_server")(context, uuid, *more, to))
        else:
            if kind in ("confirm", "revert"):
                await getattr(conductor, f"{kind}_resize")(context, uuid)
            elif kind == "rebuild":
                await conductor.rebuild_server(context, uuid, ImageMeta())
            elif kind == "unshelve":
                await conductor.unshelve_server(context, uuid, host=to)
            else:
                await conductor.run_task(context, uuid, Task(kind))
            self.tasks.append(context.request_id)

    async def _apply_plan(self, context, kind):
        """The plan is stale at once, so any of its moves may be refused or fail."""
        drained = self.chance.choice(self.hosts) if kind == "drain" else None
        if drained:
            plan = await self._planner.drain(context, [drained])
        else:
            goal = self.chance.choice(["consolidate", "spread"])
            plan = await self._planner.rebalance(context, RebalanceOptions(goal, max_moves=4), None)
        if len({move.server.uuid for move in plan.moves}) < len(plan.moves):
            self.bad_plans.append(f"A plan moves a server twice: {plan.moves}")
        for move in plan.moves:
            if move.destination in (move.source, drained):
                self.bad_plans.append(f"A plan has a useless move: {move}")
            await self.ask(_MOVES[move.kind], move.server.uuid, move.destination)

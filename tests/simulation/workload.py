"""Users who build, move and delete at random, and remember what was accepted."""

from collections import Counter

import sqlalchemy as sa
from kilonova.objects.errors import Conflict, InvalidRequest, NotFound, Unavailable
from kilonova.rpc import RPC_FAILURES
from kilonova.store import schema

from tests.support.clouds import flavor, group


class Workload:
    def __init__(self, cloud, chance, hosts, most_servers):
        self.cloud, self.chance, self.hosts, self.most_servers = cloud, chance, hosts, most_servers
        self.flavors = [
            flavor(1, root_gb=5),
            flavor(2, root_gb=10),
            flavor(3, root_gb=20),
            flavor(1, root_gb=5, specs={"resources:VGPU": "1"}),
        ]
        self.groups = [group("anti-affinity"), group("anti-affinity"), group("affinity")]
        self.accepted = Counter()
        self.refused = self.unanswered = 0
        self.built, self.moved, self.deleted = [], [], []

    async def living(self):
        servers, operations = schema.servers.c, schema.operations.c
        query = (
            sa.select(servers.uuid, servers.status, servers.host_uuid, operations.step)
            .outerjoin(schema.operations, operations.server_uuid == servers.uuid)
            .where(servers.status != "DELETED")
        )
        return await self.cloud.rows(query.order_by(servers.uuid))

    async def act(self):
        chance, servers = self.chance, await self.living()
        if not servers or (len(servers) < self.most_servers and chance.random() < 0.3):
            return await self.ask("build")
        # Mostly a server at rest, but a request may come at any step.
        resting = [server for server in servers if server.step in (None, "wait")]
        if not (choice := resting if chance.random() < 0.9 else servers):
            return None
        server = chance.choice(choice)
        if server.step == "wait":
            kinds = ["confirm"] * 4 + ["revert"] * 4 + ["delete"]
        elif server.step or server.host_uuid is None:
            kinds = ["delete"] * 3 + ["migrate"]
        else:
            kinds = ["resize", "migrate", "live_migrate", "live_migrate", "delete"]
        return await self.ask(chance.choice(kinds), server.uuid)

    async def ask(self, kind, uuid=None):
        try:
            await self._send(kind, uuid)
        except (Conflict, InvalidRequest, NotFound):
            self.refused += 1
        except (Unavailable, *RPC_FAILURES):  # it may have been stored, and then has to end too
            self.unanswered += 1
        else:
            self.accepted[kind] += 1

    async def _send(self, kind, uuid):
        chance, conductor, context = self.chance, self.cloud.conductor, self.cloud.context
        size = chance.choice(self.flavors)
        if kind == "build":
            member_of = chance.choice(self.groups) if chance.random() < 0.35 else None
            count = chance.choice([1, 1, 1, 2, 3])
            self.built += await self.cloud.start_build(size, count, group=member_of)
        elif kind == "delete":
            await conductor.delete_server(context, uuid)
            self.deleted.append(uuid)
        elif kind in ("confirm", "revert"):
            await getattr(conductor, f"{kind}_resize")(context, uuid)
        else:
            to = chance.choice(self.hosts) if chance.random() < 0.2 else None
            more = [size] if kind == "resize" else []
            self.moved.append(await getattr(conductor, f"{kind}_server")(context, uuid, *more, to))

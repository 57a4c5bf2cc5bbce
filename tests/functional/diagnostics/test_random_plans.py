"""Random plans on random fleets are carried out by the real services, and the result is audited."""

import random

import pytest
from kilonova.store.audit.checks import audit

from tests.support.clouds import flavor, group, host, new_uuid

from .commands import run

pytestmark = pytest.mark.slow

CELL = new_uuid()
SHAPES = [(8, 12288), (12, 16384), (16, 12288)]
SIZES = [(1, 1024), (1, 3072), (2, 2048), (3, 1024), (4, 6144)]
# Each goal's flags, and a figure that its plan must lower.
GOALS = {
    "consolidate": (["--consolidate"], lambda balance: balance["hosts_in_use"]),
    "spread": (["--spread"], lambda balance: balance["fullest"]),
    "make-room": (["--make-room", "large"], lambda balance: -balance["slots"]),
}


async def random_cloud(asking, chance):
    hosts = [
        host(
            f"h{number}",
            *chance.choice(SHAPES),
            zone=chance.choice(["east", "east", "west"])
            if number > 1
            else ["east", "west"][number],
            hypervisor={"version": chance.choice([1, 2, 2, 2])},
            **({"cell_uuid": CELL} if chance.random() < 0.15 else {}),
        )
        for number in range(8)
    ]
    ask = await asking(*hosts)
    groups = [group("anti-affinity"), group("anti-affinity"), group("affinity"), *[None] * 9]
    for _ in range(24):
        on = hosts[min(chance.randrange(8), chance.randrange(10))]
        await ask.cloud.build(
            flavor(*chance.choice(SIZES)),
            group=chance.choice(groups),
            zone=on["zone"] if chance.random() < 0.2 else None,
            force_hosts=[on["name"]],
        )
    return ask


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("goal", GOALS)
async def test_plan_can_be_made_as_given_and_is_not_undone(asking, goal, seed):
    chance, (flags, figure) = random.Random(f"{goal} {seed}"), GOALS[goal]
    ask = await random_cloud(asking, chance)
    budget = chance.choice([4, 100])
    words = "rebalance", *flags, "--max-moves", budget, "--json"
    _, plan = await run(ask, *words)
    moves = {move["server"]["uuid"]: move for move in plan["moves"]}
    assert 0 < len(moves) == len(plan["moves"]) <= budget
    assert figure(plan["after"]) <= figure(plan["before"])

    # The conductor, the scheduler and the ledger each check every move again.
    code, done = await run(ask, *words, "--apply", "--concurrency", chance.choice([1, 8]))
    assert (code, done["moves"], done["after"]) == (0, plan["moves"], plan["after"])
    assert await audit(ask.cloud.store) == []
    for server in await ask.cloud.settle(list(moves)):
        assert (server.status, server.host) == ("ACTIVE", moves[server.uuid]["destination"])

    _, again = await run(ask, *words)
    came_from = {uuid: move["source"] for uuid, move in moves.items()}
    assert not [m for m in again["moves"] if came_from.get(m["server"]["uuid"]) == m["destination"]]
    assert figure(again["after"]) <= figure(plan["after"])

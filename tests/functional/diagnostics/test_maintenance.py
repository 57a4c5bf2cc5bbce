"""Rolling maintenance, and the survival check."""

import shlex
import sys

import pytest
from kilonova.objects.errors import KilonovaError
from kilonova.objects.messages.servers import Stage

from tests.support import moving
from tests.support.clouds import group, host

from .commands import run, servers

pytestmark = pytest.mark.slow

ROLLING = ("drain", "--zone", "east", "--rolling", "--json")


def east(count=4, each=2, **more):
    return host("e{n}", 4, count=count, zone="east", instances=servers(each, zone="east"), **more)


async def states(ask):
    fleet = await ask("/fleet")
    return dict(zip(fleet["hosts"], fleet["states"], strict=True))


def script(tmp_path, code):
    (path := tmp_path / "maintain.py").write_text(f"import sys\n{code}")
    return shlex.join([sys.executable, "-S", str(path)])


async def test_waves_are_as_large_as_the_room_and_strand_nothing(asking, monkeypatch):
    ask = await asking(east(), host("west", 64, zone="west"))
    assert len((await ask("/drain", {"zones": ["east"]}))["stuck"]) == 8
    _, plan = await run(ask, *ROLLING)
    assert ([len(wave["hosts"]) for wave in plan["waves"]], plan["stuck"]) == ([2, 2], [])
    _, narrow = await run(ask, *ROLLING, "--wave-size", 1)
    assert len(narrow["waves"]) == 4
    paused = []

    async def read_line():
        disabled = [name for name, state in (await states(ask)).items() if state == "disabled"]
        assert (await ask.cloud.used()).keys().isdisjoint(disabled)
        paused.append(disabled)
        return True

    monkeypatch.setattr("kilonova.cli.commands.drain.read_line", read_line)
    code, done = await run(ask, *ROLLING, "--apply")
    assert (code, paused) == (0, [wave["hosts"] for wave in plan["waves"]])
    assert sum(len(wave["moves"]) for wave in done["waves"]) == 12
    assert set((await states(ask)).values()) == {"up"}


async def test_failed_command_stops_the_waves_and_the_next_run_goes_on(asking, tmp_path):
    ask = await asking(east(3, 1), host("off", zone="east", disabled=True))
    log, progress = tmp_path / "log", tmp_path / "progress"
    words = *ROLLING, "--apply", "--wave-size", 1, "--progress", progress, "--run"
    note = f"print(*sys.argv[1:], file=open({str(log)!r}, 'a'))"
    with pytest.raises(KilonovaError, match=r"exited with 1\. The wave's hosts stay disabled"):
        await run(ask, *words, script(tmp_path, f"{note}\nsys.exit('e0' in sys.argv)"))
    assert ((await states(ask))["e0"], progress.read_text()) == ("disabled", "off\n")

    assert (await run(ask, *words, script(tmp_path, note)))[0] == 0
    assert sorted(log.read_text().split()) == ["e0", "e0", "e1", "e2", "off"]
    assert await states(ask) == {"e0": "up", "e1": "up", "e2": "up", "off": "disabled"}


async def test_host_that_cannot_be_emptied_is_not_maintained(asking, tmp_path):
    ask = await asking(east(3, 1))
    await ask.cloud.build(count=2, group=group("affinity"), force_hosts=["e0"])
    ask.cloud.drivers["e1"].failures[Stage.SEND] = 100
    command = script(tmp_path, "sys.exit(sys.argv[1:] != ['e2'])")
    code, done = await run(ask, *ROLLING, "--apply", "--run", command)
    assert (code, done["blocked"]) == (1, ["e0", "e1"])
    assert {stuck["code"] for stuck in done["stuck"]} == {"group.affinity", "move.failed"}
    assert set((await states(ask)).values()) == {"up"}


async def test_survival_names_what_each_loss_would_strand(asking):
    rack = {"aggregates": [{"name": "rack"}]}
    ask = await asking(
        host("r{n}", 4, count=2, zone="east", aggregates=["rack"], instances=servers(3)),
        host("e", 4, zone="east", instances=[{"flavor": "small", "name": "tied", "zone": "east"}]),
        host("w", 2, zone="west"),
        fleet=rack,
    )
    code, answer = await run(ask, "survive", "--loss-of", "host", "--json")
    assert (code, answer) == (0, {"survives": True, "checked": {"host": 4}, "losses": []})

    code, answer = await run(ask, "survive", "--json")
    losses = {(loss["kind"], loss["name"]): loss for loss in answer["losses"]}
    assert (code, losses["aggregate", "rack"]["stranded_count"]) == (1, 1)
    assert answer["checked"] == {"host": 4, "aggregate": 1, "zone": 2}
    stranded = {s["server"]["name"]: s["code"] for s in losses["zone", "east"]["stranded"]}
    assert (len(stranded), stranded["tied"]) == (5, "zone.other")
    _, text = await run(ask, "survive", "--match", "ra*")
    assert "Losing the aggregate rack would strand 1 of its 6 servers:" in text
    assert "matches 'x'" in await ask.refusal("/survival", match="x")

    await moving.force_down(ask.cloud, "e")
    assert not (await ask("/survival", of="host", match="r0"))["losses"]
    await moving.force_down(ask.cloud, "w")
    assert (await ask("/survival", of="host", match="r0"))["losses"][0]["stranded_count"] == 2

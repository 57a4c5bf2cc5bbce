"""``kilonova simulate``, and FragmentationWeigher in a running scheduler."""

import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from kilonova.cli.arguments import parser
from kilonova.cli.commands.simulate import simulate
from kilonova.objects.errors import InvalidRequest
from kilonova.scheduler.known_flavors import following_flavors
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.replay.run import query_for_size
from kilonova.scheduler.selector import HostSelector
from kilonova.settings import Settings, SettingsError
from kilonova.store import open_store
from kilonova.store.catalog.items import FLAVORS, Add, FlavorRecord

from tests.support.source import ROOT
from tests.unit.scheduler.fleets import Fleet

FLEET = """
hosts:
  - {name: "node-{n}", count: 2, inventories: {VCPU: {total: 4, allocation_ratio: 1}}}
"""
# Spread, a and b leave no host for c. Stacked, they do.
TRACE = "time,event,server,VCPU\n0,create,a,2\n1,create,b,2\n2,create,c,4\n3,delete,c\n4,create,d,3"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fleet.yaml").write_text(FLEET)
    (tmp_path / "trace.csv").write_text(TRACE)
    (tmp_path / "spread.conf").write_text("[DEFAULT]\ntransport_url = rabbit://never-used/\n")
    (tmp_path / "<stack>.conf").write_text("[filter_scheduler]\ncpu_weight_multiplier = -1\n")

    async def run(flags, inputs="--fleet fleet.yaml --trace trace.csv"):
        await simulate(parser().parse_args(shlex.split(f"simulate {inputs} {flags}")), Settings())
        return capsys.readouterr().out

    return run


BOTH = "--scheduling-config spread.conf --scheduling-config <stack>.conf"


async def test_each_configuration_is_a_run_in_the_order_given(run):
    spread, stack = json.loads(await run(f"{BOTH} --json --fewest-hosts node-1"))["runs"]
    figures = "config", "placed", "refused", "stranded", "empty_hosts", "fewest_hosts"
    assert [spread[name] for name in figures] == ["spread.conf", 2, 2, {"VCPU": 0}, 0, 3]
    assert [stack[name] for name in figures] == ["<stack>.conf", 4, 0, {"VCPU": 1}, 0, 2]
    first = spread["first_refusal"]
    assert (first["line"], first["server"], first["use"]) == (4, "c", {"VCPU": 0.5})
    assert stack["first_refusal"] is None


async def test_servers_and_state_of_the_fleet_count(run, tmp_path):
    (tmp_path / "fleet.yaml").write_text(
        FLEET.replace("count: 2", "count: 2, down: true")
        + "  - name: busy\n    inventories: {VCPU: {total: 4, allocation_ratio: 1}}\n"
        + "    instances: [{name: old, resources: {VCPU: 2}}]\n"
    )
    [default] = json.loads(await run("--json"))["runs"]
    assert (default["placed"], default["refused"], default["empty_hosts"]) == (1, 3, 2)


async def test_chart_has_a_line_for_each_run_and_keeps_names_as_text(run, tmp_path):
    await run(f"{BOTH} --chart runs.svg")
    chart = ElementTree.parse(tmp_path / "runs.svg")
    assert len(chart.findall("{*}polyline")) == 4
    assert chart.findall("{*}text")[-1].text == "— <stack>.conf"


async def test_bad_input_names_its_cause(run, tmp_path):
    with pytest.raises(InvalidRequest, match=r"no host .node1.* Did you mean"):
        await run("--fewest-hosts node1")
    with pytest.raises(InvalidRequest, match="folder does not exist"):
        await run("--chart nowhere/runs.svg")
    (tmp_path / "spread.conf").write_text("[filter_scheduler]\nweight_classes = Nothing\n")
    with pytest.raises(SettingsError, match="names Nothing"):
        await run(BOTH)
    (tmp_path / "trace.csv").write_text(TRACE + "\n5,create,huge,5")
    with pytest.raises(InvalidRequest, match="line 7 does not fit on an empty one"):
        await run("--fewest-hosts")


async def test_example_prints_what_the_page_shows(run, monkeypatch):
    page = (ROOT / "docs/getting-started/simulating.md").read_text("utf-8").replace("\\\n", "")
    command, shown = re.search(r"\$ kilonova simulate (.*?)\n(.*?)\.\.\.\n```", page, re.S).groups()
    monkeypatch.chdir(ROOT / "examples/traces")
    assert (await run(command, inputs="")).startswith(shown)


async def test_scheduler_keeps_room_for_a_flavor_that_nobody_has_asked_for(tmp_path):
    settings = Settings(
        default={"state_path": tmp_path},
        filter_scheduler={"weight_classes": ["FragmentationWeigher"]},
    )
    pipeline, fleet = Pipeline(settings), Fleet()
    fleet.put("gpu", inventories={"VCPU": 4, "PGPU": 1})
    fleet.put("plain")
    async with open_store(settings, migrate=True) as store:
        gpu = FlavorRecord("1", "gpu", 4, 512, 1, extra_specs={"resources:PGPU": "1"})
        await store.write(Add(FLAVORS, gpu))
        async with following_flavors(store, pipeline):
            selector = HostSelector(fleet.index, pipeline, np.random.default_rng(1))
            small = query_for_size((("VCPU", 1),), settings)
            selector.observe(small, 1)
            [[pick]] = await selector.choose(small, 1, 0)
    assert pick.root_uuid == "plain"

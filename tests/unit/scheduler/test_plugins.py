"""Which rules the configuration loads, and what it says of those that it cannot."""

import re
import sys
from pathlib import Path

import pytest
from kilonova.scheduler import plugins
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.plugins import PluginFailed
from kilonova.settings import Settings, SettingsError, load_settings

from tests.support.clouds import flavor

from .fleets import Fleet, query

REFERENCE = Path(__file__).parents[3] / "docs/reference"
MANUAL = (REFERENCE / "scheduling.md").read_text()
GUIDE = (REFERENCE / "plugins.md").read_text()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a module, with one entry point, as a package manager would."""

    def install(source, group, entry):
        module = entry.split("=")[1].split(":")[0].strip()
        (tmp_path / f"{module}.py").write_text(source)
        (info := tmp_path / "mine-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(module)

    modules = []
    yield install
    for module in modules:
        sys.modules.pop(module, None)


async def test_filter_in_the_manual_works(install):
    source = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]
    group, entry = re.search(r'entry-points\."(.*)"\]\n(.*)', GUIDE).groups()
    assert len(source.splitlines()) <= 15
    install(source, group, entry.replace('"', ""))
    fleet = Fleet("a", filter_scheduler={"enabled_filters": "HeadroomFilter"})
    assert await fleet.pick(flavor(memory_mb=7000)) == "a"
    assert "under a tenth of its memory" in await fleet.refusal(flavor(memory_mb=1000))


async def test_foreign_filter_is_given_each_requests_own_hints(install):
    source = (
        "from kilonova.scheduler import Filter, Reason\n"
        "class Hinted(Filter):\n"
        "    reason = Reason('hint.host', 'the host is another')\n"
        "    def passes(self, hosts, query):\n"
        "        return hosts.named(query.hint('host'))\n"
    )
    install(source, "kilonova.filters", "Hinted = hinted:Hinted")
    fleet = Fleet("a", "b", filter_scheduler={"enabled_filters": "Hinted"})
    assert [await fleet.pick(scheduler_hints={"host": [name]}) for name in "aab"] == [*"aab"]


async def test_foreign_filter_hears_of_usage_without_asking_to(install):
    source = (
        "from kilonova.scheduler import Filter, Reason\n"
        "class Empty(Filter):\n"
        "    reason = Reason('host.busy', 'the host is in use')\n"
        "    def passes(self, hosts, query):\n"
        "        return [int(count == 0) for count in hosts.instances]\n"
    )
    install(source, "kilonova.filters", "Empty = empty:Empty")
    fleet = Fleet("a", filter_scheduler={"enabled_filters": "Empty"})
    assert await fleet.pick() == "a"
    assert "the host is in use" in await fleet.refusal()


async def test_figure_that_is_no_number_counts_as_nothing(install):
    source = (
        "from kilonova.scheduler import Weigher\n"
        "class Share(Weigher):\n def weigh(self, hosts, query): return [float('nan'), 1]\n"
    )
    install(source, "kilonova.weighers", "Share = share:Share")
    assert await Fleet("a", "b", filter_scheduler={"weight_classes": "Share"}).pick() == "b"


@pytest.mark.parametrize(
    ("answer", "problem"),
    [("None", "2 entries"), ("['a', 'b']", "convert"), ("1 / 0", "Zero")],
)
async def test_bad_answer_of_a_plugin_fails_the_request_by_name(install, answer, problem):
    source = (
        "from kilonova.scheduler import Weigher\n"
        f"class Odd(Weigher):\n def weigh(self, hosts, query): return {answer}\n"
    )
    install(source, "kilonova.weighers", "Odd = odd:Odd")
    fleet = Fleet("a", "b", filter_scheduler={"weight_classes": "Odd"})
    with pytest.raises(PluginFailed, match=f"Odd.weigh failed.*{problem}"):
        await fleet.pick()


async def test_foreign_weigher_never_gets_another_projects_ranking(install):
    source = (
        "from kilonova.scheduler import Weigher\n"
        "class Home(Weigher):\n"
        "    def weigh(self, hosts, query):\n"
        "        return hosts.named(query.project_id) * 100.0\n"
    )
    install(source, "kilonova.weighers", "Home = home:Home")
    fleet = Fleet("a", "b", filter_scheduler={"weight_classes": "acme.weights.Home"})
    assert [await fleet.pick(project_id=name) for name in "abba"] == list("abba")


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import no_such_module", "did not load"),
        ("Mine = 3", "not a subclass of kilonova.scheduler.Filter"),
        ("class Mine(Filter): pass", "does not define passes"),
        ("class Mine(Filter):\n def passes(self, hosts, query): pass", "has no reason"),
        (
            "class Mine(Filter):\n reason = Reason('a', 'b')\n passes = __init__ = len",
            "did not start",
        ),
    ],
)
def test_broken_plugin_stops_the_service_with_the_cause(install, source, problem):
    source = f"from kilonova.scheduler import Filter, Reason\n{source}"
    install(source, "kilonova.filters", "Mine = broken:Mine")
    with pytest.raises(SettingsError, match=f"names Mine.*{problem}"):
        Pipeline(Settings(filter_scheduler={"enabled_filters": "Mine"}))


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("enabled_filters", "AggregateRamFilter"),
        ("weight_classes", "nova.scheduler.weights.acme.PowerWeigher"),
        ("weight_classes", "acme.RAMWeigher"),
        ("weight_classes", "acme.all_weighers"),
    ],
)
def test_rule_that_we_lack_stops_the_service_by_name(option, name):
    known = "ComputeFilter" if option == "enabled_filters" else "all_weighers"
    with pytest.raises(SettingsError, match=f"{option} names {name}, which kilonova does not have"):
        Pipeline(Settings(filter_scheduler={option: [known, name]}))


def test_novas_paths_name_our_weighers():
    settings = Settings(
        filter_scheduler={"weight_classes": "nova.scheduler.weights.ram.RAMWeigher"}
    )
    assert [type(each).__name__ for each in plugins.enabled_weighers(settings)] == ["RAMWeigher"]


def test_projects_share_a_ranking_unless_a_rule_reads_the_project():
    one, other = query(project_id="one"), query(project_id="other")
    plain = Pipeline(Settings())
    assert plain.keyed(one) == plain.keyed(other)
    strict = Pipeline(Settings(scheduler={"limit_tenants_to_placement_aggregate": True}))
    assert strict.keyed(one) != strict.keyed(other)


def test_manual_names_every_rule():
    missing = [
        k.__name__ for k in (*plugins.FILTERS, *plugins.WEIGHERS) if f"`{k.__name__}`" not in MANUAL
    ]
    assert missing == []


def test_aliases_add_up_over_lines(tmp_path):
    (path := tmp_path / "nova.conf").write_text(
        '[pci]\nalias = {"name": "a", "vendor_id": "8086",\n  "product_id": "0443"}\n'
        'alias = {"name": "b", "resource_class": "gpu"}\n'
    )
    assert [alias.name for alias in load_settings([path]).pci.alias] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[pci]\nalias = gpu", "one JSON object"),
        ('[pci]\nalias = {"name": "a"}', "vendor_id and product_id"),
        ('[pci]\nalias = {"name": "a", "vendor_id": "intel"}', "mistake in vendor_id"),
        ('[pci]\nalias = {"name": "a", "vendor": "8086"}', "mistake in vendor "),
        ("[metrics]\nweight_setting = cpu.percent", "NAME=RATIO"),
        ("[filter_scheduler]\nimage_props_weight_setting = os_type=nan", "NAME=RATIO"),
    ],
)
def test_option_that_cannot_be_obeyed_is_an_error_with_its_line(tmp_path, text, problem):
    (path := tmp_path / "nova.conf").write_text(text)
    with pytest.raises(SettingsError, match=f"line 2.*{problem}"):
        load_settings([path])

import json
import re
from pathlib import Path

import pytest
from kilonova.fleet import FleetError, FleetFaults, read_fleet, uniform_fleet
from kilonova.providers.provider import Inventory

ROOT = Path(__file__).parents[3]
UUID = "0a1b2c3d-0000-4000-8000-00000000000f"
CLEAN = f"""\
flavors:
  small:
    VCPU: 1
hosts:
  - name: a
    uuid: {UUID}
    disabled: true
    inventories:
      VCPU: 2048
    traits: [HW_CPU_X86_AVX, CUSTOM_A]
    instances:
      - flavor: small
"""
AS_DATA = {
    "flavors": {"small": {"resources": {"VCPU": 1, "DISK_GB": 0}}},
    "hosts": [
        {
            "name": "a",
            "uuid": UUID,
            "zone": None,
            "disabled": True,
            "inventories": {"VCPU": {"total": 2048.0, "reserved": 0, "allocation_ratio": 4.0}},
            "traits": ["CUSTOM_A", "HW_CPU_X86_AVX"],
            "instances": [{"flavor": "small"}],
        }
    ],
    "format": 1,
    "seed": 7,
}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace(": ", ":\t").replace("\n", "\t\n\t\n"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.lower(),
        CLEAN.replace("flavor: small", "flavor: SMALL"),
        re.sub(r"(?!small)\b\w+:", lambda key: key[0].upper(), CLEAN),
        CLEAN.replace("2048", '" 2,048"').replace("true", "'Yes'"),
        CLEAN.replace(UUID, UUID.upper().replace("-", "")),
        CLEAN.replace("[", "").replace("]", ""),
        f"---\n{CLEAN}---\n",
        json.dumps(AS_DATA),
        json.dumps(AS_DATA, indent="\t").replace("7\n", "7,\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    "name", ["no", "010", "1.10", "null", "1e3", "2024-01-02", "12:30", "\u0646\u200c\u0647"]
)
def test_a_name_stays_as_it_was_written(read, name):
    fleet = read(
        f"hosts:\n- name: {name}\n  inventories: {{VCPU: 010}}\n"
        f"aggregates:\n- name: g\n  hosts:\n  - {name}\n  metadata:\n    k: {name}"
    )
    assert (fleet.hosts[0].name, fleet.hosts[0].inventories["VCPU"].total) == (name, 10)
    assert (fleet.aggregates[0].hosts, fleet.aggregates[0].metadata) == ((name,), {"k": name})


def test_a_count_makes_hosts_each_with_its_own_instances(read):
    fleet = read("""
hosts:
- name: web-{n:02}.example
  count: 2
  start: 9
  inventories: {VCPU: 1}
  instances: [{resources: {VCPU: 1}, count: 2}, {name: db, resources: {VCPU: 1}}]
""")
    assert [host.name for host in fleet.hosts] == ["web-09.example", "web-10.example"]
    assert [one.name for one in fleet.hosts[1].instances] == [
        "web-10.example-0",
        "web-10.example-1",
        "db",
    ]
    assert len({one.uuid for host in fleet.hosts for one in host.instances}) == 6


def test_a_zone_joins_its_aggregate_or_makes_one(read):
    fleet = read("""
aggregates:
- {name: first, metadata: {Availability_Zone: east}, hosts: [a]}
- {name: ssd, hosts: [a]}
hosts:
- &a {name: a, zone: east, inventories: {VCPU: 1}}
- {<<: *a, name: b}
- {<<: *a, name: c, zone: west, aggregates: ssd}
""")
    assert [(one.name, dict(one.metadata), one.hosts) for one in fleet.aggregates] == [
        ("first", {"availability_zone": "east"}, ("a", "b")),
        ("ssd", {}, ("a", "c")),
        ("west", {"availability_zone": "west"}, ("c",)),
    ]


def test_a_host_overrides_only_what_it_names(read):
    (host,) = read("""
hypervisor: {type: ch, version: 1}
hosts:
- {name: a, inventories: {VCPU: 1}, hypervisor: {version: 2}, faults: {build_seconds: 0.5}}
""").hosts
    assert (host.hypervisor.type, host.hypervisor.version) == ("ch", 2)
    assert host.faults == FleetFaults(fail_builds=False, build_seconds=0.5)


def test_uniform_hosts_have_novas_ratios_and_reserves():
    fleet = uniform_fleet(2)
    assert fleet.hosts[1].inventories == {
        "VCPU": Inventory(32, allocation_ratio=4.0, max_unit=32),
        "MEMORY_MB": Inventory(131072, reserved=512, max_unit=131072),
        "DISK_GB": Inventory(1000, max_unit=1000),
    }
    assert "HW_CPU_X86_AVX2" in fleet.hosts[1].traits
    (zone,) = fleet.aggregates
    assert (zone.metadata["availability_zone"], zone.hosts) == ("nova", ("host00000", "host00001"))


def test_a_host_keeps_its_uuid_as_the_fleet_grows_and_across_releases():
    assert uniform_fleet(1).hosts[0] == uniform_fleet(3).hosts[0]
    assert uniform_fleet(1).hosts[0].uuid == "83d11d03-92e9-5e61-8eb0-f722584fad81"


def test_a_uniform_fleet_may_be_empty_but_not_negative():
    assert uniform_fleet(0).hosts == ()
    with pytest.raises(FleetError, match="from 0 to 200,000, not -1"):
        uniform_fleet(-1)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/fleets/*")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert read_fleet(path).hosts


def test_the_examples_in_the_docs_are_valid(read):
    page = (ROOT / "docs/reference/fleet-files.md").read_text("utf-8")
    fleets = [read(text) for text in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    assert len(fleets[0].hosts) == 20

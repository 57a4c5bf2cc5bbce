import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kilonova.fleet import FleetError, read_fleet

UUID = "0a1b2c3d-0000-4000-8000-00000000000f"
HOST = "flavors: {small: {VCPU: 2}}\nhosts:\n- name: a\n  inventories: {VCPU: 2}\n"
ANOTHER = "- inventories: {VCPU: 2}\n  "


@pytest.mark.parametrize(
    ("more", "line", "cause"),
    [
        ("  trait: []", 5, 'host "a", trait: unknown key. Did you mean traits?'),
        ("  traits:\n  - CUSTOM_A\n  - HW_CPU_X86_AVX512", 7, "Did you mean HW_CPU_X86_AVX512F?"),
        ("  down: perhaps", 5, 'down: expected true or false, but found "perhaps".'),
        ("  uuid: 12", 5, "expected a UUID"),
        ("  zone: [a]", 5, "expected text, but found a list"),
        ("  zone: a:b", 5, "cannot hold a colon"),
        ('  zone: "\\e[2J"', 5, r'found "\x1b[2J"'),
        ("  zone: a\n  zone: b", 6, '"zone" is given twice'),
        ("  zone: a\n  Zone: b", 6, "given twice"),
        ("  count: 2", 3, "the name needs {n}"),
        (f"  count: 2\n  uuid: {UUID}", 6, "one UUID cannot serve a count of 2"),
        ("  aggregates: [sdd]\naggregates: [{name: sdd1}]", 5, "Did you mean sdd1?"),
        ("  instances: [{flavor: smal}]", 5, "Did you mean small?"),
        ("  instances: [{name: x}]", 5, 'host "a", instance "x": needs a flavor'),
        ("  instances: [{resources: {VGPU: 1}}]", 5, "needs VGPU, and the host has none"),
        ("  instances: [{resources: {VCPU: 3}}]", 5, "must be from 1 to 2"),
        ("  instances:\n  - {flavor: small, count: 4}\n  - flavor: small", 7, "0 left of 8"),
        ("  instances:\n  - &x {flavor: small, name: x}\n  - *x", 7, "the same UUID"),
        (f"{ANOTHER}name: A", 6, 'the host "a" already has this name'),
        (f"{ANOTHER}name: b{{n}}", 6, "need a count"),
        (f"  uuid: {UUID}\n{ANOTHER}name: b\n  uuid: {UUID}", 8, 'the UUID of provider "a"'),
        ("- name: b", 5, 'host "b": needs inventories'),
        ("- {name: b, inventories: {VCPUS: 1}}", 5, "Did you mean VCPU?"),
        ("- {name: b, inventories: {VCPU: 1, vcpu: 2}}", 5, "given twice"),
        ("- {name: b, inventories: {VCPU: 1.000}}", 5, "expected a whole number from 1"),
        ("- {name: b, inventories: {MEMORY_MB: 256}}", 5, "512 that is reserved by default"),
        ("- {name: b, inventories: {VCPU: {total: 1, allocation_ratio: 1e9}}}", 5, "from 0 to"),
        ("aggregates:\n- name: g\n  hosts: [a, aa1]", 7, '"aa1" is not among the file\'s hosts'),
        (
            "  zone: x\naggregates: [{name: g, hosts: a, metadata: {availability_zone: y}}]",
            5,
            'in two zones, "y" and "x"',
        ),
        ("novelty: 1\nformat: 2", 6, "reads format 1, not 2"),
        ("  zone: *absent", 5, "has no &absent"),
        ("  zone: !!python/name:os.system x", 5, "has the tag"),
        ("  zone: a: b", 5, "is not valid YAML"),
        ("\tzone: a", 5, "mixes tabs and spaces"),
        ("  zone: \x07", 5, "control character U+0007"),
        ("// more\nseed: 1", 5, "A comment starts with #"),
        ("---\nhosts: []", 6, "second document"),
    ],
)
def test_a_mistake_names_its_line_and_cause(refusal, more, line, cause):
    message = refusal(HOST + more)
    assert message.startswith(f"fleet, line {line}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ('{"hosts": [\n\t{"name": "a",\n\t"inventories": {"VCPU": -1}}]}', 'line 3: host "a", inv'),
        ('{"hosts": [],\n"hosts": []}', 'line 2: the key "hosts" is given twice'),
        ('{"hosts": [\n{"name": "a"', "line 2: is not valid JSON"),
    ],
)
def test_a_mistake_in_json_names_its_line(refusal, text, start):
    assert refusal(text).startswith(f"fleet, {start}")


def test_what_is_no_fleet_is_named_as_such(refusal, tmp_path):
    assert "but found nothing" in refusal("# to do\n")
    assert "a fleet needs hosts" in refusal("{}")
    assert "not a text file" in refusal(b"PK\x03\x04\x00")
    with pytest.raises(FleetError, match="cannot be read"):
        read_fleet(tmp_path)


def test_limits_are_stated(refusal):
    laughs = "".join(f"  - &v{n + 1} [{f'*v{n},' * 9}]\n" for n in range(12))
    many = "- {name: 'h{n}', count: 150000, inventories: {VCPU: 9}"
    assert "20,000,000 values" in refusal(f"templates:\n  - &v0 a\n{laughs}")
    assert "32 deep" in refusal("hosts: " + "[" * 40 + "]" * 40)
    assert "32 deep" in refusal("[" * 100_000)
    assert "200,000 hosts" in refusal(f"hosts:\n{many}}}\n{many}}}")
    assert "2,000,000 instances" in refusal(f"hosts:\n{many}, instances: [{{count: 20}}]}}")


def test_depth_that_is_built_from_aliases_is_refused_as_any_other_wrong_type(refusal):
    chain = "".join(f"- &v{n + 1} [*v{n}]\n" for n in range(2000))
    text = f"templates:\n- &v0 a\n{chain}{HOST}  traits: *v2000"
    assert "expected text, but found a list" in refusal(text)


KEYS = ["name", "count", "zone", "traits", "instances", "inventories", "VCPU", "total", "faults"]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2, -1, 1.5, "", "a{n}", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=5,
)


@settings(
    derandomize=True, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2))
def test_any_host_is_read_or_refused_in_printable_words(read, changes):
    try:
        fleet = read(json.dumps({"hosts": [{"name": "a", "inventories": {"VCPU": 1}} | changes]}))
    except FleetError as error:
        assert str(error).startswith("fleet") and str(error).isprintable()
    else:
        assert all(host.inventories for host in fleet.hosts)

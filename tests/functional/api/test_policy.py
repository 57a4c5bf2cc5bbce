"""Placement's policy files. tests/clients compares the decisions with stock Placement's."""

import re

import pytest
from kilonova.api.common.auth import Caller
from kilonova.api.common.errors import ApiError
from kilonova.api.placement import policy_files
from kilonova.api.placement.policy import Policy
from kilonova.api.placement.rules import PROJECT_USAGES
from kilonova.settings import SettingsError, load_settings

from tests.support.api import at

LIST = "placement:resource_providers:list"
RESHAPE = "placement:reshaper:reshape"


@pytest.fixture
def policy_with(tmp_path, monkeypatch):
    """Write some files, and read the policy as a configuration file beside them has it."""
    monkeypatch.setattr(policy_files, "PLACEMENT_FOLDER", tmp_path / "etc")

    def read(files, options="policy_file = own.yaml"):
        for name, text in (files | {"a.conf": f"[oslo_policy]\n{options}"}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Policy(load_settings([tmp_path / "a.conf"]))

    return read


def admitted(policy, rule=LIST):
    found = set()
    for role in ("admin", "service", "reader"):
        try:
            policy.check(rule, Caller("user", "project", frozenset([role])), {})
        except ApiError as refusal:
            assert (refusal.status, rule in refusal.message) == (403, True)
        else:
            found.add(role)
    return found


async def test_file_opens_one_route_and_closes_another(serve, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(
        f'"{LIST}": "role:member"\n"placement:traits:list": "!"'
    )
    api = await serve(oslo_policy={"policy_file": str(file)})
    assert (await api.member.get("/placement/resource_providers")).status_code == 200
    assert (await api.member.post("/placement/resource_providers", json={})).status_code == 403
    traits = await api.admin.get("/placement/traits", headers=at("placement latest"))
    assert traits.status_code == 403


def test_admin_may_reshape_with_the_old_defaults(policy_with):
    assert admitted(policy_with({}, ""), RESHAPE) == {"service"}
    old = policy_with({}, "enforce_new_defaults = false")
    assert admitted(old, RESHAPE) == admitted(old) == {"admin", "service"}


def test_files_in_placements_own_folder_are_read_in_order(policy_with):
    files = {"etc/policy.yaml": f'"{LIST}": "!"\nservice_api: "@"'}
    files |= {"etc/policy.d/1.yaml": f'"{LIST}": "role:admin"', "etc/policy.d/.swp": "\0"}
    files |= {"etc/policy.d/2.json": f'\ufeff{{"{LIST}": "role:reader"}}\r\n'}
    policy = policy_with(files, "")
    assert admitted(policy) == {"reader"}
    assert admitted(policy, RESHAPE) == {"admin", "service", "reader"}


def test_decision_on_one_project_is_not_reused_for_another(policy_with):
    policy, reader = policy_with({}, ""), Caller("user", "own", frozenset(["reader"]))
    policy.check(PROJECT_USAGES, reader, {"project_id": "own"})
    with pytest.raises(ApiError, match="does not allow"):
        policy.check(PROJECT_USAGES, reader, {"project_id": "other"})


def test_changed_file_is_followed_unless_it_is_faulty(policy_with, tmp_path, caplog):
    policy = policy_with({"own.yaml": "# nothing yet"})
    assert admitted(policy) == {"admin", "service"}
    for text in (f'"{LIST}": "role:reader"', "{"):
        (tmp_path / "own.yaml").write_text(text)
        assert admitted(policy) == {"reader"}
    assert caplog.text.count("policy stays as it was") == 1


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({}, "own.yaml was not found"),
        ({"own.yaml": '"placement:resource_provider:list": "@"'}, "no route uses placement:"),
        ({"own.yaml": 'context_is_admin: "@"\nadmin_or_service_api: "@"'}, "is Nova's policy"),
    ],
)
def test_policy_that_has_no_effect_is_warned_of(policy_with, caplog, files, warning):
    assert admitted(policy_with(files)) == {"admin", "service"}
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: [", "Cannot read the policy file"),
        ("[" * 5000, "Cannot read the policy file"),
        ("#" * 2**21, "more than 1048576 bytes"),
        ("- role:admin", "must have lines such as"),
        (f'"{LIST}":', "must be text"),
        (f'"{LIST}": "rule:system_reader_api"', "rule:system_reader_api is used, but is not"),
        (f'"{LIST}": "rule:a"\na: "rule:{LIST}"', "in a circle"),
        (f'"{LIST}": "role:a or https://policy.invalid"', "asks a server"),
    ],
    ids=lambda value: value[:20],
)
def test_faulty_file_stops_the_api(policy_with, text, problem):
    with pytest.raises(SettingsError, match=re.escape(problem)) as raised:
        policy_with({"own.yaml": text})
    assert "own.yaml" in str(raised.value)

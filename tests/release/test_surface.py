"""The release's public names, parameters, options, flags and routes are all still there."""

import json
import re
import sys
from pathlib import Path

import pytest
from kilonova.testing.server import run


@pytest.fixture(scope="module")
def surfaces(release, tmp_path_factory):
    """The release's surface, and the present one."""
    script, folder = Path(__file__).with_name("surface.py"), tmp_path_factory.mktemp("surface")
    return [json.loads(run([py, "-P", script], cwd=folder)) for py in (release, sys.executable)]


def breaks(old, new):
    """Yield each way in which code that was written for ``old`` could fail with ``new``."""
    if old["async"] != new["async"]:
        yield "changed between async and plain"
    yield from (f"is no longer a {base}" for base in set(old["bases"]) - set(new["bases"]))
    yield from (f"needs a method {name}" for name in set(new["abstract"]) - set(old["abstract"]))

    before, now = ({p["name"]: p for p in each["parameters"]} for each in (old, new))
    for position, (name, parameter) in enumerate(before.items()):
        if name not in now:
            yield f"lost the parameter {name}"
        elif now[name]["kind"] not in (parameter["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"takes {name} in another way"
        elif parameter["kind"].startswith("POSITIONAL") and list(now).index(name) != position:
            yield f"takes {name} at another position"
    for name, parameter in now.items():
        if not parameter["optional"] and before.get(name, {"optional": True})["optional"]:
            yield f"now requires {name}"


def test_python_names_keep_their_members_and_parameters(surfaces):
    old, new = (surface["names"] for surface in surfaces)
    assert old["kilonova.rpc.SchedulerAPI.select_destinations"]["parameters"]
    assert sorted(old.keys() - new.keys()) == []
    assert [f"{name} {how}" for name in old for how in breaks(old[name], new[name])] == []


@pytest.mark.parametrize(
    ("kind", "example"),
    [
        ("options", "[default] transport_url"),
        ("flags", "kilonova db sync --database"),
        ("entry points", "kilonova.drivers fake.FakeDriver"),
    ],
)
def test_nothing_that_an_operator_types_is_gone(surfaces, kind, example):
    old, new = (set(surface[kind]) for surface in surfaces)
    assert example in old
    assert sorted(old - new) == []


def routes(client):
    """Yield each route, and each query parameter that it takes."""
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            yield route
            parameters = operation.get("parameters", ())
            yield from (f"{route}?{p['name']}" for p in parameters if p["in"] == "query")


def test_every_route_is_still_served(release, up, tmp_path):
    with up(release, tmp_path / "old", "--hosts", 0) as client:
        old = set(routes(client))
    with up(sys.executable, tmp_path / "new", "--hosts", 0) as client:
        new = set(routes(client))
    assert "GET /compute/v2.1/servers/{}" in old
    assert sorted(old - new) == []

"""Hold the objects' fields to their versions, and docs/reference/request-spec.md to the objects."""

import hashlib
import importlib
import json
import os
import pkgutil
from pathlib import Path

import kilonova.objects
from kilonova.objects import NovaObject, versions_for
from oslo_versionedobjects.fields import UnspecifiedDefault

PAGE = Path(__file__).parents[3] / "docs/reference/request-spec.md"
FINGERPRINTS = Path(__file__).with_name("fingerprints.json")
MARKER = "<!-- The rest of this page is generated. -->\n"
COMMAND = "REGENERATE=1 pytest tests/unit/objects/test_reference.py"


def fingerprints():
    for module in pkgutil.walk_packages(kilonova.objects.__path__, "kilonova.objects."):
        importlib.import_module(module.name)
    found = {}
    for name, cls in NovaObject.registry.items():
        if cls.__module__.startswith("kilonova.objects."):
            fields = sorted((field, kind.label) for field, kind in cls.kinds.items())
            found[f"{name} {cls.VERSION}"] = hashlib.sha256(repr(fields).encode()).hexdigest()[:16]
    return found


def test_fields_change_only_with_a_new_version():
    current, recorded = fingerprints(), json.loads(FINGERPRINTS.read_text())
    if os.environ.get("REGENERATE"):
        # What is recorded wins, so regenerating cannot excuse a change to a released version.
        recorded = current | recorded
        FINGERPRINTS.write_text(json.dumps(recorded, indent=2, sort_keys=True) + "\n")
    changed = [key for key in current if recorded.get(key, current[key]) != current[key]]
    assert not changed, "these have different fields now: raise VERSION, and use field(since=...)"
    assert current.keys() <= recorded.keys(), f"record the new versions with: {COMMAND}"


def table(cls):
    yield f"\n### {cls.obj_name()} {cls.VERSION}\n\n{cls.__doc__.replace('``', '`')}\n"
    yield "| Field | Type | Since | Default |\n|---|---|---|---|"
    for name, kind in cls.kinds.items():
        default = cls.fields[name].default
        if default is UnspecifiedDefault or default is None:
            shown = ""
        elif isinstance(default, NovaObject | list | set | dict):
            shown = "empty"
        else:
            shown = f"`{json.dumps(default)}`"
        yield f"| `{name}` | {kind.label} | 1.{cls.since[name][1]} | {shown} |"
    if cls.NEW_VALUES:
        later = ", ".join(f"`{name}={value}` ({since})" for name, value, since in cls.NEW_VALUES)
        yield f"\nValues that came later than their field: {later}."


def test_the_reference_page_is_current():
    names = versions_for("RequestSpec") | versions_for("Selection") | versions_for("AggregateList")
    tables = "\n".join(line for name in names for line in table(NovaObject.registry[name]))
    current = PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + tables + "\n"
    if os.environ.get("REGENERATE"):
        PAGE.write_text(current, encoding="utf-8")
    assert PAGE.read_text(encoding="utf-8") == current, f"regenerate the page with: {COMMAND}"

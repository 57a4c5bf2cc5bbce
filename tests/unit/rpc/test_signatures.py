"""A released RPC version never changes. After adding one, run this file with REGENERATE=1."""

import dataclasses
import enum
import importlib
import inspect
import json
import os
import typing
from pathlib import Path

from tests.support import source

RECORD = Path(__file__).with_name("signatures.json")
SERVICES = ("scheduler", "conductor", "compute")


def describe(annotation):
    """Spell out a type down to the fields of its dataclasses, which are on the wire too."""
    if dataclasses.is_dataclass(annotation):
        hints = typing.get_type_hints(annotation)
        fields = [f"{f.name}: {describe(hints[f.name])}" for f in dataclasses.fields(annotation)]
        return "{" + ", ".join(fields) + "}"
    if isinstance(annotation, enum.EnumType):
        return "|".join(map(str, annotation))
    if arguments := typing.get_args(annotation):
        origin = typing.get_origin(annotation).__name__.removesuffix("Type")
        return f"{origin}[{', '.join(map(describe, arguments))}]"
    return getattr(annotation, "__name__", str(annotation))


def signature(method):
    hints = typing.get_type_hints(method)
    parameters = list(inspect.signature(method).parameters.values())[2:]
    optional = {p.name: "" if p.default is p.empty else "?" for p in parameters}
    described = [f"{name}{mark}: {describe(hints[name])}" for name, mark in optional.items()]
    return f"({', '.join(described)}) -> {describe(hints['return'])}"


def endpoints(service):
    for path in source.files(service):
        if path.suffix == ".py" and "@rpc_method" in (source.ROOT / path).read_text():
            module = importlib.import_module(".".join(["kilonova", *path.with_suffix("").parts]))
            for _, kind in inspect.getmembers(module, inspect.isclass):
                if kind.__module__ == module.__name__ and hasattr(kind, "target"):
                    yield kind


def served():
    found = {}
    for service in SERVICES:
        for kind in endpoints(service):
            methods = found.setdefault(f"{service} {kind.target.version}", {})
            for name, method in inspect.getmembers(kind, lambda m: hasattr(m, "rpc_signature")):
                methods[name] = signature(method)
    return found


def test_no_signature_changes_without_a_new_version():
    recorded, current = json.loads(RECORD.read_text()), served()
    if os.environ.get("REGENERATE"):
        recorded = current | recorded  # a version that is on record stays as it is
        RECORD.write_text(json.dumps(recorded, indent=2, sort_keys=True) + "\n")
    assert {name.split()[0] for name in current} == set(SERVICES)
    for version, methods in current.items():
        assert methods == recorded.get(version), f"{version} has changed: give it a new version"

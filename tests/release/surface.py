"""Prints the public surface of the kilonova that is installed, as JSON.

The release's Python and ours both run this script, so it imports only public names.
"""

import contextlib
import importlib
import inspect
import io
import json
import re
from importlib.metadata import distribution

from kilonova.objects import NovaObject
from kilonova.settings import Settings

# As in docs/reference/commands.md. None stands for all that the module exports.
PUBLIC = {
    "kilonova.compute": None,
    "kilonova.objects.errors": None,
    "kilonova.providers": None,
    "kilonova.rpc": (
        *("Context", "RpcClient", "SchedulerAPI", "open_transport"),
        *("RPC_FAILURES", "RpcServer", "rpc_method"),
    ),
    "kilonova.rpc.conductor": ("ConductorAPI",),
    "kilonova.scheduler": None,
    "kilonova.settings": ("Settings", "SettingsError", "load_settings"),
    "kilonova.store.audit": ("audit",),
}
FOR_AGENTS_ONLY = {"find_disowned", "is_step_due", "object_backport_versions", "report_result"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("kilonova.")


def exports(module):
    own = [name for name, value in vars(module).items() if name[0] != "_" and is_ours(value)]
    return getattr(module, "__all__", own)


def public_values():
    for path, names in PUBLIC.items():
        module = importlib.import_module(path)
        for name in names or exports(module):
            yield f"{path}.{name}", getattr(module, name)
    for name, value in vars(importlib.import_module("kilonova.objects")).items():
        if name == "load" or (inspect.isclass(value) and issubclass(value, NovaObject)):
            yield f"kilonova.objects.{name}", value


def members(cls):
    """Return the names of the methods, fields and attributes that kilonova gives a class."""
    names = set(getattr(cls, "fields", ()))
    for base in filter(is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        names |= set(re.findall(r"\bself\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base)))
    return {name for name in names if name[0] != "_"} - FOR_AGENTS_ONLY


def describe(value):
    """Say what a caller relies on: the parameters, and what a subclass must be or have."""
    described = {
        "async": inspect.iscoroutinefunction(value),
        "abstract": sorted(getattr(value, "__abstractmethods__", ())),
        "bases": [base.__name__ for base in getattr(value, "__mro__", ()) if not is_hidden(base)],
        "parameters": [],
    }
    if callable(value) and is_ours(value):
        with contextlib.suppress(ValueError):  # a constructor that is written in C has no signature
            described["parameters"] = [
                {"name": p.name, "kind": p.kind.name, "optional": is_optional(p)}
                for p in inspect.signature(value).parameters.values()
            ]
    return described


def is_hidden(base):
    """Only an error's bases are promised, because callers catch it by them."""
    return not issubclass(base, Exception)


def is_optional(parameter):
    gathers = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return gathers or parameter.default is not parameter.empty


def python_names():
    for path, value in public_values():
        yield path, describe(value)
        if inspect.isclass(value):
            for name in members(value):
                yield f"{path}.{name}", describe(getattr(value, name, None))


def options():
    for section, field in Settings.model_fields.items():
        yield from (f"[{section}] {option}" for option in field.annotation.model_fields)


def flags(main, *command):
    """Yield a command, its flags, and those of its subcommands, as ``--help`` lists them."""
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.suppress(SystemExit):
        main([*command, "--help"])
    usage, _, details = output.getvalue().partition("\n\n")
    for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage):
        yield " ".join(("kilonova", *command, flag))
    for subcommand in re.findall(r"^ {4}([a-z][\w-]*)", details, re.MULTILINE):
        yield from flags(main, *command, subcommand)


if __name__ == "__main__":
    entry_points = distribution("kilonova").entry_points
    surface = {
        "names": dict(python_names()),
        "options": list(options()),
        "flags": list(flags(entry_points["kilonova"].load())),
        "entry points": [f"{point.group} {point.name}" for point in entry_points],
    }
    print(json.dumps(surface))

"""Services meet on the bus and never import each other."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support import source

FIRST_FOUR = {"settings", "objects", "providers", "rpc"}
FIRST_FIVE = FIRST_FOUR | {"store"}
SERVICES = {"scheduler", "conductor", "compute", "api", "fleet", "bridge"}
MAY_IMPORT = {
    "settings": set(),
    "objects": set(),
    "providers": {"objects"},
    "rpc": {"settings", "objects"},
    "store": {"settings", "objects", "providers"},
    "scheduler": FIRST_FIVE,
    "conductor": FIRST_FIVE,
    "compute": FIRST_FOUR,
    "api": FIRST_FIVE,
    "fleet": FIRST_FIVE,
    "bridge": FIRST_FIVE,
    "runtime": FIRST_FIVE | SERVICES,
    "cli": FIRST_FIVE | SERVICES | {"runtime"},
    "testing": set(),
}


def imports(code):
    """Yield each imported name as it is written, with its leading dots."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (prefix + alias.name for alias in node.names)


def forbidden_imports(path, code):
    package = path.parts[0]
    importer = ".".join(["kilonova", *path.parent.parts])

    # alembic loads a migration by its path, outside any package.
    absolute = ("kilonova.",) if path.is_relative_to("store/migrations/versions") else ()

    def allowed(name):
        if name.startswith((".", *absolute)):
            return resolve_name(name, importer).split(".")[1] in {package, *MAY_IMPORT[package]}
        return name.split(".")[0] not in {"kilonova", *MAY_IMPORT, *source.NOT_SHIPPED}

    return [name for name in imports(code) if not allowed(name)]


@pytest.mark.parametrize("package", source.packages())
def test_package_imports_only_what_the_table_allows_and_relatively(package):
    assert package in MAY_IMPORT
    faults = [
        f"{path} imports {name}"
        for path in source.files(package)
        if path.suffix == ".py"
        for name in forbidden_imports(path, (source.ROOT / path).read_bytes())
    ]
    assert faults == []


@pytest.mark.parametrize(
    "code",
    [
        "from ...store import Store",
        "from ... import scheduler",
        "def late():\n    from ...conductor.builds import Build",
        "from kilonova.objects import RequestSpec",
        "import rpc",
    ],
)
def test_forbidden_import_is_noticed(code):
    assert forbidden_imports(Path("compute/drivers/fake.py"), code)


def test_root_is_a_namespace_package_without_modules():
    assert list(source.ROOT.glob("*.py")) == []

"""Services meet on the bus and never import each other. SQL and primitives each have one home."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support import source

FIRST_FOUR = {"settings", "objects", "providers", "rpc"}
FIRST_FIVE = FIRST_FOUR | {"store"}
SERVICES = {"scheduler", "conductor", "compute", "api", "fleet", "bridge"}
# Every package may also import `text` and `concurrency`.
MAY_IMPORT = {
    "text": set(),
    "concurrency": set(),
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
    "testing": FIRST_FIVE | SERVICES | {"runtime"},
    "pytest_plugin": {"testing"},
}
MAY_USE_SQLALCHEMY = {"store", "bridge"}  # the bridge reads Nova's and Placement's databases
PRIMITIVE_KEYS = {"NAME", "NAMESPACE", "VERSION", "DATA", "CHANGES"}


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
            imported = resolve_name(name, importer).split(".")[1]
            return imported in {package, "text", "concurrency", *MAY_IMPORT[package]}
        return name.split(".")[0] not in {"kilonova", *MAY_IMPORT, *source.NOT_SHIPPED}

    return [name for name in imports(code) if not allowed(name)]


def sqlalchemy_imports(path, code):
    return [name for name in imports(code) if name.split(".")[0] == "sqlalchemy"]


def table_imports(path, code):
    """Return each import of the store's tables, or of its helpers for writing SQL."""
    sql = re.compile(r"\.store\.(schema|engine|queries\.(conditions|paging))\b")
    plain_values = (".Window", ".TimeRange")
    return [name for name in imports(code) if sql.search(name) and not name.endswith(plain_values)]


def raw_primitive_keys(path, code):
    """Return each key of a primitive that the code spells out, or imports from objects/."""
    spelled = re.findall(r"nova_object\.\w*", code)
    names = [name.split(".") for name in imports(code)]
    return spelled + [n[-1] for n in names if "objects" in n and n[-1] in PRIMITIVE_KEYS]


def faults(package, check):
    return [
        f"{path}: {fault}"
        for path in source.files(package)
        if path.suffix == ".py"
        for fault in check(path, (source.ROOT / path).read_text(encoding="utf-8"))
    ]


@pytest.mark.parametrize("package", source.packages())
def test_package_imports_only_what_the_table_allows_and_relatively(package):
    assert package in MAY_IMPORT
    assert faults(package, forbidden_imports) == []


@pytest.mark.parametrize("package", sorted({*source.packages()} - MAY_USE_SQLALCHEMY))
def test_package_leaves_sql_to_the_store(package):
    assert faults(package, sqlalchemy_imports) == []


def test_api_handles_no_tables_or_sql_expressions():
    assert faults("api", table_imports) == []


@pytest.mark.parametrize("package", sorted({*source.packages()} - {"objects"}))
def test_package_leaves_the_shape_of_a_primitive_to_objects(package):
    assert faults(package, raw_primitive_keys) == []


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (sqlalchemy_imports, "import sqlalchemy as sa"),
        (sqlalchemy_imports, "from sqlalchemy.ext.asyncio import AsyncConnection"),
        (table_imports, "from ..store import schema"),
        (table_imports, "from ..store.queries.paging import select"),
        (raw_primitive_keys, 'flavor = spec["nova_object.data"]["flavor"]'),
        (raw_primitive_keys, "from ..objects.base import DATA"),
    ],
)
def test_misplaced_sql_or_primitive_is_noticed(check, code):
    assert check(Path("conductor/runner.py"), code)


@pytest.mark.parametrize(
    "code",
    [
        "from ...store import Store",
        "from ... import scheduler",
        "def late():\n    from ...conductor.runner import OperationRunner",
        "from kilonova.objects import RequestSpec",
        "import rpc",
    ],
)
def test_forbidden_import_is_noticed(code):
    assert forbidden_imports(Path("compute/drivers/fake.py"), code)


def test_root_is_a_namespace_package_without_modules():
    assert list(source.ROOT.glob("*.py")) == []

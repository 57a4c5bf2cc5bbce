"""Where the product's source is, for the tests that inspect it."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
NOT_SHIPPED = {"benchmarks", "examples", "tests"}


def packages():
    return sorted({path.parent.name for path in ROOT.glob("*/__init__.py")} - NOT_SHIPPED)


def files(package):
    """Every file of a package, as a path from the root."""
    return sorted(
        path.relative_to(ROOT)
        for path in (ROOT / package).rglob("*")
        if path.is_file() and path.parent.name != "__pycache__" and not path.name.startswith(".")
    )

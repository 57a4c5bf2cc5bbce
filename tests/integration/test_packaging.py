"""What users install is complete, and works away from the checkout."""

import re
import shutil
import zipfile

import pytest
from kilonova.testing import Process
from kilonova.testing.server import run

from benchmarks.history import build_wheel, install_wheel
from tests.support import source

EXAMPLE = source.ROOT / "examples" / "pytest_project"
PLUGIN_TESTS = """
import sys

import pytest

def test_nothing_is_loaded(kilonova_transport_url):
    assert kilonova_transport_url == "rabbit://broker.invalid/tests"
    loaded = {name for name in sys.modules if name.startswith("kilonova.")}
    assert loaded == {"kilonova.pytest_plugin"}

@pytest.fixture
def services(tmp_path):
    from kilonova.testing import Services

    with Services(tmp_path) as services:
        yield services

def test_failing(services):
    assert services.start("--help", wait=False).wait() == "never"
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # Built from a copy, where no leftover of an earlier build can stand in for a missing file.
    folder = tmp_path_factory.mktemp("wheel")
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")
    copy = shutil.copytree(source.ROOT, folder / "source", ignore=leftovers, symlinks=True)
    return build_wheel(copy, folder)


@pytest.fixture(scope="module")
def python(wheel):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield install_wheel(wheel)


def run_pytest(python, project, *flags):
    """Return the exit code and the output of pytest in a folder that has no settings."""
    # The borrowed dependencies hold many more plugins than the testing extra installs.
    plugins = ["--disable-plugin-autoload", "-p", "kilonova", "-p", "asyncio"]
    command = [python, "-m", "pytest", *plugins, "--basetemp", project / "tmp", *flags]
    process = Process(command, project / "pytest.log", {"COLUMNS": "200", "PYTEST_ADDOPTS": ""})
    try:
        return process.wait(400), process.output()
    finally:
        process.stop()


def test_wheel_has_every_source_file_and_nothing_under_a_bare_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {f"kilonova/{path}" for name in source.packages() for path in source.files(name)}
    assert any("/migrations/versions/" in name and "__init__" not in name for name in shipped)
    assert shipped == expected


def test_demo_works_when_installed_from_the_wheel(python, tmp_path):
    assert "ACTIVE" in run([python.with_name("kilonova"), "demo"], cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.timeout(500)
def test_example_project_passes_and_has_the_code_of_its_page(python, tmp_path):
    code = "".join(path.read_text() for path in sorted(EXAMPLE.glob("*.py")))
    page = (source.ROOT / "docs" / "getting-started" / "testing.md").read_text()
    shown = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert shown and [block for block in shown if block not in code] == []

    status, output = run_pytest(python, shutil.copytree(EXAMPLE, tmp_path / "project"), "-rs")
    assert status == 0, output
    if "install the package rabbitmq-server" in output:
        pytest.skip("its last test needs the package rabbitmq-server")
    assert " 6 passed" in output


def test_plugin_loads_nothing_early_and_shows_logs_on_failure(python, tmp_path):
    (tmp_path / "test_plugin.py").write_text(PLUGIN_TESTS)
    named = "--kilonova-transport-url=rabbit://broker.invalid/tests"
    _, output = run_pytest(python, tmp_path, named)
    assert "1 failed, 1 passed" in output, output
    assert re.search(r"Log of .* --help -+\nusage: kilonova", output)

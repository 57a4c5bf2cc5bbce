"""The pytest plugin, whose fixtures give a test a cloud from ``kilonova.testing``.

pytest loads this wherever kilonova is installed, with or without the ``testing`` extra. So it is a
package apart, and imports the harness only inside a fixture.
"""

import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..testing import Cloud, RabbitMQ, RabbitMQCloud

_MARK = "kilonova(hosts=N, fleet=PATH_OR_DATA, options={SECTION: {OPTION: VALUE}})"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kilonova").addoption(
        "--kilonova-transport-url",
        metavar="URL",
        default=os.environ.get("KILONOVA_TRANSPORT_URL"),
        help="Run kilonova_rabbitmq_cloud on rabbit://USER:PASSWORD@HOST:PORT/VHOST, and start no "
        "private broker. The default is $KILONOVA_TRANSPORT_URL.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARK}: describes the cloud of kilonova's fixtures")


@pytest.fixture
def kilonova_cloud(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
) -> Iterator["Cloud"]:
    """A new cloud in this process. OS_CLOUD and OS_CLIENT_CONFIG_FILE name it."""
    from ..testing import Cloud

    with Cloud(tmp_path_factory.mktemp("kilonova"), **_description(request)) as cloud:
        _point_clients_at(cloud, monkeypatch)
        yield cloud


@pytest.fixture
def kilonova_rabbitmq_cloud(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
    kilonova_transport_url: str,
) -> Iterator["RabbitMQCloud"]:
    """A new cloud whose services are processes, on the RabbitMQ at its `transport_url`."""
    from ..testing import RabbitMQCloud

    folder = tmp_path_factory.mktemp("kilonova")
    with RabbitMQCloud(folder, kilonova_transport_url, **_description(request)) as cloud:
        _point_clients_at(cloud, monkeypatch)
        yield cloud


@pytest.fixture
def kilonova_transport_url(request: pytest.FixtureRequest) -> str:
    """The bus that --kilonova-transport-url names, or else a new one on a private RabbitMQ."""
    named: str | None = request.config.getoption("kilonova_transport_url")
    return named or request.getfixturevalue("_kilonova_rabbitmq").create_bus()


@pytest.fixture(scope="session")
def _kilonova_rabbitmq() -> Iterator["RabbitMQ"]:
    from ..testing import MissingProgram, RabbitMQ

    try:
        broker = RabbitMQ()
    except MissingProgram as missing:
        pytest.skip(f"{missing}, or name a broker with --kilonova-transport-url")
    with broker:
        yield broker


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the logs of a failed test's processes."""
    report = yield
    if report.failed and "kilonova.testing" in sys.modules:
        from ..testing.services import Logged

        for value in (getattr(item, "funcargs", None) or {}).values():
            if isinstance(value, Logged):
                report.sections += [(f"Log of {command}", text) for command, text in value.logs()]
    return report


def _description(request: pytest.FixtureRequest) -> dict[str, Any]:
    """Return the arguments of a test's marks. The nearest mark wins, one option at a time."""
    description: dict[str, Any] = {}
    options: dict[str, dict[str, object]] = {}
    for mark in reversed(list(request.node.iter_markers("kilonova"))):
        if mark.args or mark.kwargs.keys() - {"hosts", "fleet", "options"}:
            raise TypeError(f"The mark takes only these keywords: {_MARK}")
        if fleet := {key: value for key, value in mark.kwargs.items() if key != "options"}:
            description = fleet
        for section, values in mark.kwargs.get("options", {}).items():
            options.setdefault(section.lower(), {}).update(values)
    if isinstance(description.get("fleet"), str | Path):
        description["fleet"] = request.path.parent / description["fleet"]
    return description | {"options": options}


def _point_clients_at(cloud: "Cloud", monkeypatch: pytest.MonkeyPatch) -> None:
    """Replace the ``OS_*`` variables, so that the code under test cannot reach a real cloud."""
    wanted = cloud.environment()
    for name in os.environ.keys() - wanted.keys():
        monkeypatch.delenv(name)
    for name, value in wanted.items() - os.environ.items():
        monkeypatch.setenv(name, value)

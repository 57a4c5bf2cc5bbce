"""Fixtures over the harness. A server starts when the first test asks for it."""

import contextlib
import gc
import os
import signal

import pytest
from kilonova.runtime.garbage import collect_rarely
from kilonova.testing import (
    MariaDB,
    MissingProgram,
    MySQL,
    PgBouncer,
    PostgreSQL,
    RabbitMQ,
    Services,
)

DATABASES = {"postgresql": PostgreSQL, "mariadb": MariaDB, "mysql": MySQL, "pgbouncer": PgBouncer}
SLOW_DATABASES = [pytest.param(name, marks=pytest.mark.slow) for name in ("mysql", "pgbouncer")]


@pytest.fixture(scope="session")
def running_server():
    servers = {}
    with contextlib.ExitStack() as stack:

        def running(kind):
            if kind not in servers:
                try:
                    servers[kind] = stack.enter_context(kind())
                except MissingProgram as missing:
                    pytest.skip(str(missing))
            servers[kind].start()  # an earlier test may have left it stopped
            return servers[kind]

        yield running


@pytest.fixture(scope="session")
def rabbitmq(running_server):
    return running_server(RabbitMQ)


@pytest.fixture(scope="session")
def postgresql(running_server):
    return running_server(PostgreSQL)


@pytest.fixture(scope="session")
def mariadb(running_server):
    return running_server(MariaDB)


@pytest.fixture(scope="session")
def mysql(running_server):
    return running_server(MySQL)


@pytest.fixture(scope="session")
def pgbouncer(running_server):
    return running_server(PgBouncer)


@pytest.fixture
def transport_url(running_server):
    """A bus on RabbitMQ that no other test uses."""
    return running_server(RabbitMQ).create_bus()


@pytest.fixture
def kilonova_transport_url(transport_url):
    """Overrides the plugin's, which would start a second broker."""
    return transport_url


@pytest.fixture
def tls_transport(running_server):
    """The same over TLS, as `.url` and `.ca_file`."""
    return running_server(RabbitMQ).create_tls_bus()


@pytest.fixture(params=["postgresql", "mariadb"])
def database_url(request, running_server):
    """An empty database on PostgreSQL, and on MariaDB."""
    return new_database(running_server, request.param)


@pytest.fixture(params=["postgresql", "mariadb", *SLOW_DATABASES])
def any_server_url(request, running_server):
    """An empty database on each kind of server."""
    return new_database(running_server, request.param)


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", *SLOW_DATABASES])
def any_database_url(request, running_server, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'kilonova.db'}"
    return new_database(running_server, request.param)


def new_database(running_server, name):
    return running_server(DATABASES[name]).create_database()


@pytest.fixture
def services(tmp_path):
    with Services(tmp_path / "services") as services:
        yield services


def pytest_itemcollected(item):
    """Mark as slow each test that lies outside ``testpaths``, or needs a browser or libvirt."""
    folders = [item.config.rootpath / folder for folder in item.config.getini("testpaths")]
    outside = not any(item.path.is_relative_to(folder) for folder in folders)
    if outside or {"chromium", "libvirt"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    fail_a_skip_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    fail_a_skip_in_ci(report)
    return report


def fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one did not run. {report.longrepr[-1]}"


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or every full collection walks all that the tests have imported


def pytest_configure():
    collect_rarely()  # as the services have it
    # Python's default for SIGTERM skips teardown, which would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

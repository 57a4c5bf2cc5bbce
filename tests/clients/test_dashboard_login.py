"""The dashboard with a real Keystone's login, behind a real HAProxy with TLS and a path prefix."""

import pytest
from kilonova.testing import HAProxy, MissingProgram, Services, free_port
from kilonova.testing.deployment import write_fleet

from tests.support.browser import Page, open_chromium
from tests.support.clouds import host

from .keystone import Keystone

pytest.importorskip("keystone")


def test_link_to_a_host_survives_a_keystone_login_behind_a_proxy(tmp_path):
    port = free_port()
    try:
        proxy = HAProxy(port, "/cloud")
    except MissingProgram as missing:
        pytest.skip(str(missing))
    with open_chromium() as browser, Keystone() as keystone, Services(tmp_path) as services, proxy:
        config = services.config(
            keystone_authtoken=keystone.add_user("kilonova", "service", "service"),
            oslo_middleware={"enable_proxy_headers_parsing": True},
        )
        keystone.add_user("alice", "research", "member")
        fleet = write_fleet(tmp_path, [host("edge-1")])
        flags = ["--fleet", fleet, "--state-dir", tmp_path / "state", "--config-file", config]
        services.start("up", "--port", port, *flags)

        page = Page(browser)
        browser.get(f"{proxy.url}/#host=edge-1&view=plans&plan=drain-host&of=edge-1")
        page.shows("#login", "Log in")
        page.submit("#login", user="alice", project="research", password=keystone.password)
        page.shows("#login-problem", "Only an admin")
        page.submit("#login", user="admin", project="admin", password=keystone.password)
        page.shows("#tree", "edge-1")
        page.shows("#plan", "kilonova drain --apply edge-1")

        loaded = browser.execute_script(
            "return performance.getEntriesByType('resource').map(({name}) => name)"
        )
        assert {url.startswith(f"{proxy.url}/") for url in loaded} == {True}
        assert page.script_errors() == []

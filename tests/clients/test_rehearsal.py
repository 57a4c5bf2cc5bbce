"""``kilonova check`` on a real broker, Keystone, Placement and databases."""

import json

import httpx
import pytest
from kilonova.runtime.check import check_deployment

from tests.support.clouds import new_uuid
from tests.support.neutron import FakeNeutron

from .keystone import Keystone
from .stock_placement import StockPlacement

pytest.importorskip("keystone")

HOSTS = {"old": ["COMPUTE_SECURITY_TPM_2_0", "HW_CPU_X86_SSE"], "fast": ["HW_CPU_X86_AVX2"]}


@pytest.fixture(scope="module")
def keystone():
    with Keystone() as keystone:
        keystone.login = keystone.add_user("nova", "service", "admin", "service")
        with StockPlacement(keystone_authtoken=keystone.login) as placement:
            placement.start()
            keystone.add_endpoint("placement", placement.url)
            headers = {
                "X-Auth-Token": keystone.token("nova", "service"),
                "OpenStack-API-Version": "placement 1.20",
            }
            with httpx.Client(
                base_url=placement.url, headers=headers, trust_env=False, timeout=60
            ) as http:
                for name, traits in HOSTS.items():
                    uuid = new_uuid()
                    http.post("/resource_providers", json={"name": name, "uuid": uuid})
                    body = {"traits": traits, "resource_provider_generation": 0}
                    http.put(f"/resource_providers/{uuid}/traits", json=body).raise_for_status()
            yield keystone


@pytest.fixture
def check(nova, services, keystone, tls_transport, mariadb):
    """Check a sound deployment, with a second file that may spoil it."""
    sound = services.config(
        **nova.sections,
        DEFAULT={"transport_url": tls_transport.url},
        oslo_messaging_rabbit={"ssl": True, "ssl_ca_file": tls_transport.ca_file},
        kilonova_database={"connection": mariadb.create_database()},
        keystone_authtoken=keystone.login,
        placement=keystone.login,
    )

    async def check(**sections):
        findings, _ = await check_deployment([sound, services.config(**sections)])
        assert not any(secret in str(findings) for secret in (keystone.password, mariadb.password))
        return findings

    return check


async def test_every_login_that_would_fail_is_listed_in_one_run(check, nova, keystone):
    cell = nova.add_cell("only")
    assert await check() == []

    findings = await check(
        oslo_messaging_rabbit={"ssl_ca_file": ""},
        kilonova_database={"connection": cell.url},
        keystone_authtoken={"password": "wrong"},
        placement={"password": "wrong"},
    )
    causes = ["certificate verify failed", "is Nova's", "login is refused", "refuses the login"]
    assert len(findings) == len(causes)
    assert all(cause in each.reason for cause, each in zip(causes, findings, strict=True))

    [finding] = await check(keystone_authtoken={"auth_url": ""})
    assert "would accept none of Nova's tokens" in finding.reason


async def test_neutron_is_found_in_the_catalog_and_asked_with_the_login(check, keystone):
    neutron, routed = FakeNeutron(), {"query_placement_for_routed_network_aggregates": True}
    with neutron.serving() as url:
        keystone.add_endpoint("network", url)
        assert await check(scheduler=routed, neutron=keystone.login) == []
        [finding] = await check(scheduler=routed, neutron=keystone.login | {"password": "wrong"})
    assert (finding.name, "401" in finding.reason) == ("[neutron]", True)
    [token] = neutron.tokens
    about = keystone.ask("GET", "/auth/tokens", **{"X-Subject-Token": token})["token"]
    assert (about["user"]["name"], about["project"]["name"]) == ("nova", "service")


async def test_novas_roles_are_tried_against_the_policy(check, keystone):
    only_admin = keystone.add_user("kolla", "service", "admin")
    [finding] = await check(placement=only_admin, oslo_policy={"enforce_new_defaults": True})
    assert (finding.kind, "refuse it placement:reshaper:reshape." in finding.reason) == (
        "roles",
        True,
    )
    assert await check(placement=only_admin, oslo_policy={"enforce_new_defaults": False}) == []


async def test_a_flavor_whose_traits_no_host_has_is_an_obstacle_if_a_server_has_it(check, nova):
    cell = nova.add_cell("only")
    nova.add_flavor("vtpm", {"hw:tpm_version": "2.0"})
    nova.add_flavor("not-fast", {"trait:HW_CPU_X86_AVX2": "forbidden"})
    nova.add_flavor("unused", {"hw:tpm_version": "1.2"})
    both = {"trait:HW_CPU_X86_AVX2": "required", "trait:HW_CPU_X86_SSE": "required"}
    embedded = {"cur": {"nova_object.data": {"name": "both", "extra_specs": both}}}
    cell.insert("instance_extra", instance_uuid=cell.add_instance("a"), flavor=json.dumps(embedded))
    assert [(each.is_note, each.reason) for each in await check()] == [
        (True, "No host has the trait COMPUTE_SECURITY_TPM_1_2."),
        (False, "No host that meets the flavor's other needs has the trait HW_CPU_X86_SSE."),
    ]

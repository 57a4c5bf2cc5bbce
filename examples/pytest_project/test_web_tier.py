import pytest
import web_tier
from openstack.exceptions import SDKException


def test_servers_are_on_different_hosts(kilonova_cloud):
    servers = web_tier.deploy(3)
    assert sorted(server.compute_host for server in servers) == kilonova_cloud.hosts


@pytest.mark.kilonova(fleet="fleet.yaml")
def test_deployment_fails_when_a_host_is_missing(kilonova_cloud):
    kilonova_cloud.stop_host("east-0")
    with pytest.raises(SDKException, match="the host is down"):
        web_tier.deploy(2)


@pytest.mark.kilonova(hosts=2, options={"scheduler": {"max_attempts": 2}})
def test_build_is_retried_on_another_host(kilonova_cloud):
    kilonova_cloud.fail_builds("host00000")
    [server] = web_tier.deploy(1)
    assert server.compute_host == "host00001"

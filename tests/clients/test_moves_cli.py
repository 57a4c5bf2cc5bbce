"""Moving a server with the unmodified ``openstack`` command."""

from kilonova.testing import Services
from kilonova.testing.deployment import write_fleet
from kilonova.testing.waiting import wait_until

from tests.clients.stock_cli import OpenStack
from tests.support.clouds import host


def test_server_is_resized_migrated_and_evacuated(tmp_path):
    def rests(status):
        """--wait would sleep for five seconds between looks, and never ends for an evacuation."""
        shown = wait_until(
            lambda: (s := openstack.json("server show vm"))["status"] == status and s
        )
        return shown["OS-EXT-SRV-ATTR:host"]

    with Services(tmp_path) as services:
        fleet = write_fleet(tmp_path, [host("a"), host("b")])
        services.start("up", "--fleet", fleet, "--state-dir", tmp_path / "state", "--port", 0)
        openstack = OpenStack(tmp_path / "state" / "clouds.yaml")
        openstack("server create --image cirros --flavor m1.tiny --host a vm")
        assert rests("ACTIVE") == "a"

        openstack("server resize --flavor m1.small vm")
        assert rests("VERIFY_RESIZE") == "b"
        openstack("server resize confirm vm")
        assert rests("ACTIVE") == "b"
        openstack("server migrate --host a vm")
        assert rests("VERIFY_RESIZE") == "a"
        openstack("server migration revert vm")
        assert rests("ACTIVE") == "b"
        openstack("server migrate --live-migration vm")
        assert rests("ACTIVE") == "a"
        openstack("compute service set --down a nova-compute")
        openstack("server evacuate vm")
        assert rests("SHUTOFF") == "b"  # as in Nova, from microversion 2.95

        statuses = [row["Status"] for row in openstack.json("server migration list --server vm")]
        assert statuses == ["done", "completed", "reverted", "confirmed"]
        latest = openstack.json("server event list vm")[0]
        events = openstack.json(f"server event show vm {latest['Request ID']}")["events"]
        assert latest["Action"] == "evacuate"
        assert {event["result"] for event in events} == {"Success"}

import json

import pytest
from kilonova.objects import Destination, InstanceGroup
from kilonova.rpc import Context, MemoryTransport, SelectionNotifier
from kilonova.rpc.wire.envelope import decode
from kilonova.settings import Settings
from oslo_messaging import MessageDeliveryFailure

from .endpoints import small_spec

DATA = "nova_object.data"


class Recorder(MemoryTransport):
    def __init__(self):
        super().__init__()
        self.sent = {}

    def route(self, address, body, expires):
        self.sent[address.name] = body


class Broken(MemoryTransport):
    def route(self, address, body, expires):
        raise MessageDeliveryFailure("no room")


def notifier(bus, driver="messagingv2", formats="both"):
    settings = Settings(
        default={"host": "one"},
        oslo_messaging_notifications={"driver": driver},
        notifications={"notification_format": formats},
    )
    return SelectionNotifier(bus, settings)


@pytest.mark.parametrize(
    ("driver", "formats", "queues"),
    [
        ("messagingv2", "unversioned", ["notifications.info"]),
        ("messagingv2", "versioned", ["versioned_notifications.info"]),
        ("messaging", "both", ["notifications.info", "versioned_notifications.info"]),
        ("noop", "both", []),
    ],
)
async def test_the_settings_choose_the_queues_and_the_envelope(driver, formats, queues):
    sender = notifier(bus := Recorder(), driver, formats)
    await sender.notify(Context(), "start", small_spec())
    assert (sender.enabled, list(bus.sent)) == (bool(queues), queues)
    for body in bus.sent.values():
        assert ("oslo.message" in json.loads(body)) == (driver == "messagingv2")


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("rabbit://other:hunter2@a:5672,other:hunter2@b:5672/?ssl=0", True),
        ("rabbit://nova:hunter2@a:5672,nova:hunter2@b:5672/notify", False),
        ("kafka://a:9092", False),
    ],
)
async def test_notifications_for_another_bus_do_not_pile_up_on_this_one(url, is_sent, caplog):
    settings = Settings(
        default={"transport_url": "rabbit://nova:secret@a:5672,nova:secret@b:5672//"},
        oslo_messaging_notifications={"driver": "messagingv2", "transport_url": url},
    )
    await SelectionNotifier(bus := Recorder(), settings).notify(Context(), "start", small_spec())
    assert bool(bus.sent) == is_sent
    assert ("No notifications are sent" in caplog.text) != is_sent
    assert "hunter2" not in caplog.text


async def test_each_format_describes_the_request_in_its_own_way():
    spec = small_spec()
    spec.force_hosts = ["host1", "host2"]
    spec.instance_group = InstanceGroup(policy="affinity", hosts=["host1"])
    spec.requested_destination = Destination(host="host1")
    await notifier(bus := Recorder()).notify(Context(), "end", spec)
    old, new = map(decode, bus.sent.values())

    assert old["event_type"] == new["event_type"] == "scheduler.select_destinations.end"
    assert (old["publisher_id"], new["publisher_id"]) == ("scheduler.one", "nova-scheduler:one")
    properties = old["payload"]["request_spec"]["instance_properties"]
    assert (properties["uuid"], properties["vcpus"]) == (spec.instance_uuid, 1)
    assert properties["pci_requests"] == {"instance_uuid": spec.instance_uuid, "requests": []}
    payload = new["payload"][DATA]
    assert payload["force_hosts"] == "host1"
    assert payload["flavor"]["nova_object.name"] == "FlavorPayload"
    assert payload["instance_group"][DATA]["policy"] == "affinity"
    assert payload["requested_destination"][DATA] == {"host": "host1", "aggregates": None}


async def test_a_failing_bus_is_logged_once_and_not_raised(caplog):
    sender = notifier(Broken(), formats="versioned")
    for phase in ("start", "end"):
        await sender.notify(Context(), phase, small_spec())
    assert caplog.messages == ["Notifications are being lost: no room"]

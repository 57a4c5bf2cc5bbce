"""Calls that oslo.messaging's client has given up on, over a real broker."""

import asyncio
from urllib.parse import urlsplit

import oslo_messaging
import pytest
from kilonova.scheduler.service import serve_scheduler

from tests.integration.rpc.buses import oslo_transport
from tests.support.clouds import cloud_of, host, new_uuid, spec


@pytest.mark.slow
async def test_documented_policy_drops_what_nova_abandoned(tmp_path, rabbitmq, transport_url):
    policy = ("--apply-to", "queues", "scheduler-calls", "^scheduler$", '{"message-ttl": 1000}')
    rabbitmq.ctl("set_operator_policy", "-p", urlsplit(transport_url).path[1:], *policy)
    bus = {"transport_url": transport_url}
    async with (
        cloud_of(tmp_path, host("a"), only=[], default=bus) as cloud,
        oslo_transport(transport_url) as transport,
    ):
        async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
            pass  # it leaves its queue behind
        target = oslo_messaging.Target(exchange="nova", topic="scheduler", version="4.4")
        nova = oslo_messaging.get_rpc_client(transport, target, timeout=1800)
        args = {"spec_obj": spec().obj_to_primitive(), "instance_uuids": [new_uuid()]}
        with pytest.raises(oslo_messaging.MessagingTimeout):
            call = nova.prepare(call_monitor_timeout=2).call
            await asyncio.to_thread(call, {}, "select_destinations", **args)
        async with serve_scheduler(cloud.settings, cloud.transport, cloud.store):
            await cloud.place()
        assert await cloud.used() == {"a": 1}

"""Calls a scheduler through Nova's own SchedulerAPI, and prints what came back as JSON.

It runs in a process of its own, because importing Nova changes the process.
"""

import json
import os
import sys
import uuid

os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"

from nova import monkey_patch

monkey_patch.patch(backend="threading")

from nova import objects  # noqa: E402

objects.register_all()

import oslo_messaging  # noqa: E402
from nova import baserpc, config, context, exception, rpc  # noqa: E402
from nova.conf import CONF  # noqa: E402
from nova.scheduler import rpcapi  # noqa: E402


def request(ctxt, vcpus, count=1, policy=None):
    uuids = [str(uuid.uuid4()) for _ in range(count)]
    flavor = objects.Flavor(
        id=1,
        flavorid="1",
        name="small",
        vcpus=vcpus,
        memory_mb=512,
        root_gb=1,
        ephemeral_gb=0,
        swap=0,
        extra_specs={},
    )
    image = {"id": str(uuid.uuid4()), "disk_format": "qcow2", "properties": {}}
    devices = objects.InstancePCIRequests(requests=[])
    spec = objects.RequestSpec.from_components(
        ctxt, uuids[0], image, flavor, None, devices, {}, None, None
    )
    spec.num_instances = count
    if policy:
        spec.instance_group = objects.InstanceGroup(
            uuid=str(uuid.uuid4()),
            policy=policy,
            policies=[policy],
            rules={},
            members=uuids,
            hosts=[],
        )
    return ctxt, spec, uuids


def at_version(ctxt, cap):
    CONF.set_override("scheduler", cap, group="upgrade_levels")
    api = rpcapi.SchedulerAPI()
    as_objects = {"return_objects": True, "return_alternates": True} if cap == "4.5" else {}
    reply = api.select_destinations(*request(ctxt, 1, 3, "anti-affinity"), **as_objects)
    seen = {"hosts": [each[0].service_host if as_objects else each["host"] for each in reply]}
    try:
        api.select_destinations(*request(ctxt, 1000), **as_objects)
    except exception.NoValidHost as refusal:
        seen["refusal"] = refusal.format_message()
    return seen


def main(url):
    config.parse_args(["caller"], default_config_files=[], configure_db=False, init_rpc=False)
    oslo_messaging.TransportURL.parse(CONF)  # which registers the option
    CONF.set_override("transport_url", url)
    rpc.init(CONF)
    ctxt = context.RequestContext("user", "project", auth_token="live-token")
    seen = {cap: at_version(ctxt, cap) for cap in ("4.0", "4.1", "4.2", "4.3", "4.4", "4.5")}

    api = rpcapi.SchedulerAPI()
    aggregate = objects.Aggregate(id=1, name="racks", hosts=[], metadata={})
    instance = objects.Instance(uuid=str(uuid.uuid4()))
    api.update_aggregates(ctxt, [aggregate])
    api.delete_aggregate(ctxt, aggregate)
    api.update_instance_info(ctxt, "a", objects.InstanceList(objects=[instance]))
    api.delete_instance_info(ctxt, "a", instance.uuid)
    api.sync_instance_info(ctxt, "a", [instance.uuid])
    seen["ping"] = baserpc.BaseAPI("scheduler").ping(ctxt, "hello")
    print(json.dumps(seen), flush=True)
    os._exit(0)  # oslo.messaging's listener thread would hold the process up


if __name__ == "__main__":
    main(sys.argv[1])

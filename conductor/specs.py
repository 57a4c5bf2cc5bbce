"""The RequestSpec that is stored with a server, and the one that an operation sends."""

from collections.abc import Sequence

import orjson

from ..objects import RequestSpec, SchedulerRetries
from ..objects.constraints import ComputeNode, ComputeNodeList
from ..rpc import Json
from ..store.operations import Task
from ..store.records import Failure


def lasting_specs(spec: RequestSpec, server_uuids: Sequence[str]) -> list[str]:
    """Return each server's spec as JSON. Serialising is slow, so it is done once for all."""
    primitive = spec.obj_to_primitive()
    return [orjson.dumps(_with(primitive, instance_uuid=uuid)).decode() for uuid in server_uuids]


def spec_to_schedule(tasks: Sequence[Task]) -> Json:
    """Add one operation's inputs to the stored spec: batch size, and forced and tried hosts."""
    operation = tasks[0].operation
    return _with(
        orjson.loads(tasks[0].server.request_spec),
        num_instances=len(tasks),
        force_hosts=list(operation.forced_hosts) or None,
        retry=_retry(operation.failures) if operation.failures else None,
    )


def _retry(failures: Sequence[Failure]) -> Json:
    nodes = [ComputeNode(host=each.host, hypervisor_hostname=each.node) for each in failures]
    retry = SchedulerRetries(num_attempts=len(failures) + 1, hosts=ComputeNodeList(objects=nodes))
    return retry.obj_to_primitive()


def _with(primitive: Json, **fields: object) -> Json:
    return primitive | {"nova_object.data": primitive["nova_object.data"] | fields}

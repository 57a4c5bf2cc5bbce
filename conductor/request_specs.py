"""The RequestSpec that is stored with a server, and the one that an operation sends."""

from collections.abc import Mapping, Sequence

import orjson

from ..objects import RequestSpec, SchedulerRetries
from ..objects.constraints import ComputeNode, ComputeNodeList, Destination
from ..objects.primitives import with_flavor
from ..providers import Provider
from ..rpc import Json
from ..store.records import Failure, Migration
from .operations.leases import DueStep

_DATA = "nova_object.data"


def lasting_specs(spec: RequestSpec, server_uuids: Sequence[str]) -> list[str]:
    """Return each server's spec as JSON. Serialising is slow, so it is done once for all."""
    primitive = spec.obj_to_primitive()
    return [orjson.dumps(_with(primitive, instance_uuid=uuid)).decode() for uuid in server_uuids]


def spec_to_schedule(tasks: Sequence[DueStep]) -> Json:
    """Add one operation's inputs to the stored spec: batch size, and forced and tried hosts."""
    operation = tasks[0].operation
    return _with(
        orjson.loads(tasks[0].server.request_spec),
        num_instances=len(tasks),
        force_hosts=list(operation.forced_hosts) or None,
        retry=_retry(operation.failures) if operation.failures else None,
    )


def spec_with(task: DueStep, flavor: str) -> Json:
    """Return a moving server's spec with one of its two flavors."""
    spec: Json = orjson.loads(with_flavor(task.server.request_spec, flavor))
    return spec


def spec_to_move(task: DueStep, migration: Migration, unable: Sequence[str] = ()) -> Json:
    """Add one move's inputs to the stored spec: its flavor, and the hosts to have or avoid."""
    spec, failures = spec_with(task, migration.new_flavor), task.operation.failures
    group, host = spec[_DATA].get("instance_group"), migration.requested_host
    return _with(
        spec,
        instance_uuid=task.server.uuid,
        num_instances=1,
        # The hosts that the group had when the server was created say nothing of today's.
        instance_group=group and _with(group, hosts=[]),
        ignore_hosts=[*unable, *([] if migration.may_stay else [migration.source.host])],
        requested_destination=Destination(host=host).obj_to_primitive() if host else None,
        retry=_retry(failures) if failures else None,
    )


def keeping_pools(spec: Json, pools: Mapping[str, Provider]) -> Json:
    """Ask for none of what the server has on pools already, but for a host that reaches them."""
    flavor = spec[_DATA]["flavor"]
    supplied = {f"trait:{trait}" for pool in pools.values() for trait in pool.traits}
    extra_specs = {
        key: value
        for key, value in flavor[_DATA].get("extra_specs", {}).items()
        if key not in supplied
    } | {f"resources:{name}": "0" for name in pools}
    aggregates = sorted({",".join(sorted(pool.aggregates)) for pool in pools.values()})
    destination = spec[_DATA]["requested_destination"] or Destination().obj_to_primitive()
    return _with(
        spec,
        flavor=_with(flavor, extra_specs=extra_specs),
        requested_destination=_with(destination, aggregates=aggregates),
    )


def _retry(failures: Sequence[Failure]) -> Json:
    nodes = [ComputeNode(host=each.host, hypervisor_hostname=each.node) for each in failures]
    retry = SchedulerRetries(num_attempts=len(failures) + 1, hosts=ComputeNodeList(objects=nodes))
    return retry.obj_to_primitive()


def _with(primitive: Json, **fields: object) -> Json:
    return primitive | {_DATA: primitive[_DATA] | fields}

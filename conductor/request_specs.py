"""The RequestSpec that is stored with a server, and the ones that its operations send.

The stored spec has only what outlasts an operation. Each build or move adds its own inputs to a
copy, so that a forced host or a failed attempt never constrains a later move.
"""

import functools
from collections.abc import Mapping, Sequence

import orjson

from ..objects import (
    CellMapping,
    Destination,
    Flavor,
    ImageMeta,
    InstanceGroup,
    RequestSpec,
    SchedulerRetries,
    SerializedSpec,
    load,
)
from ..objects.primitives import Json, fields_of, with_fields
from ..providers import Provider
from ..store.records import Failure, Migration, Server
from .operations.steps import DueStep

_NO_UUID = "00000000-0000-0000-0000-000000000000"


def new_spec(flavor: Json, image: Json | None, group: Json | None, uuid: str) -> SerializedSpec:
    """Check a request's objects, and return a new server's spec, which has no owner yet."""
    spec = _spec_of(orjson.dumps([flavor, image, group]))
    devices = with_fields(fields_of(spec.primitive)["pci_requests"], instance_uuid=uuid)
    return spec.replace(instance_uuid=uuid, pci_requests=devices)


@functools.lru_cache(maxsize=64)  # versioned objects are slow to make, and requests are much alike
def _spec_of(objects: bytes) -> SerializedSpec:
    flavor, image, group = orjson.loads(objects)
    spec = RequestSpec.for_build(
        instance_uuid=_NO_UUID,
        flavor=load(flavor, expected=Flavor),
        image=load(image, expected=ImageMeta) if image else None,
        project_id="",
        user_id="",
        instance_group=load(group, expected=InstanceGroup) if group else None,
    )
    return SerializedSpec.of(spec)


def stored_spec(server: Server) -> SerializedSpec:
    return SerializedSpec.from_json(server.request_spec)


def spec_for_build(batch: Sequence[DueStep]) -> SerializedSpec:
    """Add a build's inputs to the stored spec: the count, and the forced and tried hosts."""
    operation = batch[0].operation
    spec = stored_spec(batch[0].server).replace(
        instance_uuid=operation.server_uuid,
        num_instances=len(batch),
        retry=_retries(operation.failures),
    )
    if operation.forced_hosts and batch[0].server.is_shelved:  # an unshelve skips no filter
        return spec.replace(requested_destination=Destination(host=operation.forced_hosts[0]))
    return spec.replace(force_hosts=list(operation.forced_hosts) or None)


def spec_for_rebuild(due: DueStep) -> SerializedSpec:
    """Ask only whether a server's own node can run its image. The scheduler claims nothing."""
    return stored_spec(due.server).replace(
        instance_uuid=due.server.uuid,
        num_instances=1,
        instance_group=None,
        scheduler_hints={"_nova_check_type": ["rebuild"]},
        force_hosts=[due.host],
        force_nodes=[due.node],
    )


def spec_for_move(
    due: DueStep, migration: Migration, unable: Sequence[str] = (), cell_uuid: str | None = None
) -> SerializedSpec:
    """Add a move's inputs to the stored spec: the new flavor, and where it may or may not go."""
    wanted: dict[str, object] = {}
    if migration.requested_host:
        wanted["host"] = migration.requested_host
    if cell_uuid:
        wanted["cell"] = CellMapping(uuid=cell_uuid)
    # The hosts that the group had when the server was created may have changed since.
    spec = stored_spec(due.server).with_flavor(migration.new_flavor).without_group_hosts()
    return spec.replace(
        instance_uuid=due.server.uuid,
        num_instances=1,
        ignore_hosts=[*unable, *([] if migration.may_stay else [migration.source.host])],
        requested_destination=Destination(**wanted) if wanted else None,
        retry=_retries(due.operation.failures),
    )


def keeping_sharing_providers(spec: SerializedSpec, kept: Mapping[str, Provider]) -> SerializedSpec:
    """Ask for a host that reaches the server's sharing providers, and for nothing more on them.

    ``kept`` has the provider of each resource class that stays where it is.
    """
    supplied = {f"trait:{trait}" for provider in kept.values() for trait in provider.traits}
    extra_specs = {key: value for key, value in spec.extra_specs.items() if key not in supplied}
    extra_specs |= {f"resources:{name}": "0" for name in kept}
    aggregates = sorted({",".join(sorted(provider.aggregates)) for provider in kept.values()})
    return spec.with_extra_specs(extra_specs).with_required_aggregates(aggregates)


def _retries(failures: Sequence[Failure]) -> SchedulerRetries | None:
    if not failures:
        return None
    return SchedulerRetries.after(len(failures) + 1, [(each.host, each.node) for each in failures])

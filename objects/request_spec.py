"""The RequestSpec: all that the scheduler is told about a server."""

from collections.abc import Mapping, Sequence
from typing import Self

from oslo_versionedobjects.fields import UnspecifiedDefault

from .base import NovaObject, Version, field, register
from .constraints import (
    Destination,
    RequestGroup,
    RequestLevelParams,
    SchedulerLimits,
    SchedulerRetries,
)
from .fields import Amount, Uuid
from .flavor import Flavor
from .image import ImageMeta
from .image_properties import ImageMetaProps
from .instance_group import InstanceGroup
from .network import NetworkMetadata, NetworkRequestList, SecurityGroupList
from .numa import InstanceNUMATopology
from .pci import InstancePCIRequests


@register
class RequestSpec(NovaObject):
    """A request to place one server, or several alike."""

    VERSION = "1.15"

    id: int
    instance_uuid: Uuid
    num_instances: Amount = field(default=1)
    flavor: Flavor
    image: ImageMeta | None
    project_id: str | None
    availability_zone: str | None
    numa_topology: InstanceNUMATopology | None
    pci_requests: InstancePCIRequests | None
    force_hosts: list[str] | None
    force_nodes: list[str] | None
    ignore_hosts: list[str] | None
    retry: SchedulerRetries | None
    limits: SchedulerLimits | None
    instance_group: InstanceGroup | None
    scheduler_hints: dict[str, list[str]] | None
    requested_destination: Destination | None = field(since="1.6")
    security_groups: SecurityGroupList = field(since="1.8", default=SecurityGroupList(objects=[]))
    user_id: str | None = field(since="1.9")
    network_metadata: NetworkMetadata = field(
        since="1.10", default=NetworkMetadata(physnets=set(), tunneled=False)
    )
    is_bfv: bool = field(since="1.11", default=False)
    requested_resources: list[RequestGroup] | None = field(since="1.12")
    request_level_params: RequestLevelParams = field(since="1.13", default=RequestLevelParams())
    requested_networks: NetworkRequestList = field(
        since="1.14", default=NetworkRequestList(objects=[])
    )

    @classmethod
    def for_build(
        cls,
        *,
        instance_uuid: str,
        flavor: Flavor,
        image: ImageMeta | None = None,
        project_id: str,
        user_id: str,
        availability_zone: str | None = None,
        num_instances: int = 1,
        instance_group: InstanceGroup | None = None,
        scheduler_hints: Mapping[str, str | Sequence[str]] | None = None,
    ) -> Self:
        """Return a new server's request, with every field set that Nova's scheduler reads."""
        limits = SchedulerLimits()
        limits.obj_set_defaults()
        return cls(
            instance_uuid=instance_uuid,
            num_instances=num_instances,
            flavor=_complete_flavor(flavor),
            image=_completed(image or ImageMeta(), properties=ImageMetaProps()),
            project_id=project_id,
            user_id=user_id,
            availability_zone=availability_zone,
            instance_group=instance_group and _complete_group(instance_group),
            scheduler_hints={
                name: [hint] if isinstance(hint, str) else list(hint)
                for name, hint in (scheduler_hints or {}).items()
            },
            pci_requests=InstancePCIRequests(instance_uuid=instance_uuid, requests=[]),
            limits=limits,
            is_bfv=False,
            numa_topology=None,
            force_hosts=None,
            force_nodes=None,
            ignore_hosts=None,
            retry=None,
            requested_destination=None,
            requested_resources=[],
            request_level_params=RequestLevelParams(),
            security_groups=SecurityGroupList(objects=[]),
            requested_networks=NetworkRequestList(objects=[]),
        )

    @classmethod
    def children_at(cls, version: Version) -> Mapping[str, str]:
        # From 1.5 on, a child changes without a new version of its parent.
        if version >= (1, 5):
            return {}
        image = "1.7" if version >= (1, 4) else "1.6" if version >= (1, 1) else "1.5"
        nodes = "1.14" if version >= (1, 2) else "1.13"
        return {
            "ComputeNode": nodes,
            "ComputeNodeList": nodes,
            "Flavor": "1.1",
            "ImageMeta": image,
            "InstanceGroup": "1.10" if version >= (1, 3) else "1.9",
            "InstanceNUMACell": "1.2",
            "InstanceNUMATopology": "1.2",
            "InstancePCIRequest": "1.1",
            "NUMATopologyLimits": "1.0",
            "SchedulerRetries": "1.1" if version >= (1, 2) else "1.0",
        }


def _completed(original: NovaObject, **fallbacks: object) -> NovaObject:
    """Return a copy with unset fields filled in, or Nova would look for them in its database."""
    return type(original)(**fallbacks | original.set_fields())


def _complete_flavor(flavor: Flavor) -> NovaObject:
    name = flavor.set_fields().get("name")
    defaults = {
        key: declared.default
        for key, declared in Flavor.fields.items()
        if declared.default is not UnspecifiedDefault
    }
    return _completed(flavor, id=0, flavorid=name or "", name=name, description=None, **defaults)


def _complete_group(group: InstanceGroup) -> NovaObject:
    given = group.set_fields()
    policy = given.get("policy") or next(iter(given.get("policies") or ()), None)
    policies = [policy] if policy else []
    return _completed(
        group, name=None, policy=policy, policies=policies, members=[], hosts=[], _rules={}
    )

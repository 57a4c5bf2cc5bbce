"""Versioned objects with Nova's names and versions, and the other data that crosses RPC.

Start with ``request_spec``, and then read ``base``, which says how an object is declared, checked
and backported. ``legacy`` translates between a RequestSpec and the dicts of old scheduler RPC
versions. ``errors`` has the errors that cross RPC, and ``messages`` the plain records.

An object's serialised form is called a primitive, and only this package knows its shape. Where
building objects would be too slow, ``spec_view`` reads a RequestSpec's primitive,
``serialized_spec`` edits one, and ``primitives`` handles any other.
"""

from .aggregate import Aggregate, AggregateList
from .base import NovaObject, ObjectTooNew, Primitive, backport, load, versions_for
from .constraints import (
    CellMapping,
    Destination,
    RequestGroup,
    RequestLevelParams,
    SchedulerLimits,
    SchedulerRetries,
)
from .flavor import Flavor
from .image import ImageMeta
from .image_properties import ImageMetaProps
from .instance_group import InstanceGroup
from .numa import InstanceNUMACell, InstanceNUMATopology
from .pci import InstancePCIRequest, InstancePCIRequests
from .request_spec import RequestSpec
from .selection import Selection
from .serialized_spec import SerializedSpec
from .spec_view import SpecView, read_spec, selection_primitive

__all__ = [
    "Aggregate",
    "AggregateList",
    "CellMapping",
    "Destination",
    "Flavor",
    "ImageMeta",
    "ImageMetaProps",
    "InstanceGroup",
    "InstanceNUMACell",
    "InstanceNUMATopology",
    "InstancePCIRequest",
    "InstancePCIRequests",
    "NovaObject",
    "ObjectTooNew",
    "Primitive",
    "RequestGroup",
    "RequestLevelParams",
    "RequestSpec",
    "SchedulerLimits",
    "SchedulerRetries",
    "Selection",
    "SerializedSpec",
    "SpecView",
    "backport",
    "load",
    "read_spec",
    "selection_primitive",
    "versions_for",
]

"""Filters for hosts that their aggregates reserve for certain flavors, images or projects."""

from collections.abc import Iterator

from ...providers import Hosts, Mask
from ...providers.index.index import Profile
from ..request.query import Query
from .base import Compound, Filter, Reason
from .conditions import condition

TENANT_KEY = "filter_tenant_id"  # any key that starts with this, as one value holds few ids
_SCOPE = "aggregate_instance_extra_specs:"


class AggregateInstanceExtraSpecsFilter(Compound):
    """Hosts whose aggregates meet each extra spec that has this filter's scope, or no scope."""

    def parts(self, query: Query) -> Iterator[Filter]:
        for key, wanted in query.flavor.extra_specs:
            if key.startswith(_SCOPE) or ":" not in key:
                yield HasMetadata(key, wanted)


class HasMetadata(Filter):
    """Hosts with an aggregate whose metadata meets one extra spec."""

    def __init__(self, key: str, wanted: str) -> None:
        self.name, self.wanted = key.removeprefix(_SCOPE), wanted
        self.test = condition(key, wanted)
        text = f"no aggregate of the host has the flavor's {self.name[:80]!r} of {wanted[:80]!r}"
        self.reason = Reason("aggregate.extra_specs", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(
            lambda host: any(map(self.test, hosts.metadata_of(host).get(self.name, ()))),
            (HasMetadata, self.name, self.wanted),
        )


class AggregateImagePropertiesIsolation(Filter):
    """Hosts whose aggregates agree with the image on every property that both have."""

    reason = Reason(
        "aggregate.image", "the host's aggregates list other values for a property of the image"
    )
    runs_on_rebuild = True

    def applies(self, query: Query) -> bool:
        return bool(query.image and query.image.properties)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.image is not None
        namespace = self.options.aggregate_image_properties_isolation_namespace
        prefix = (
            namespace + self.options.aggregate_image_properties_isolation_separator
            if namespace
            else ""
        )
        wanted = tuple(
            (name, str(list(value) if isinstance(value, tuple) else value))
            for name, value in query.image.properties
            if value and name.startswith(prefix)
        )

        def agrees(host: Profile) -> bool:
            metadata = hosts.metadata_of(host)
            return all(value in metadata[name] for name, value in wanted if name in metadata)

        return hosts.where(agrees, (type(self), wanted))


class AggregateMultiTenancyIsolation(Filter):
    """Hosts that are not reserved for other projects. A project may still use unreserved ones."""

    reason = Reason("aggregate.tenant", f"the host is kept for other projects ({TENANT_KEY})")
    reads = ("project_id",)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def admits(host: Profile) -> bool:
            lists = [
                ids for key, ids in hosts.metadata_of(host).items() if key.startswith(TENANT_KEY)
            ]
            return not lists or any(query.project_id in ids for ids in lists)

        return hosts.where(admits, (type(self), query.project_id))


class AggregateTypeAffinityFilter(Filter):
    """Hosts whose aggregates list the flavor under ``instance_type``, or list no flavors."""

    reason = Reason("aggregate.flavor", "the host is kept for other flavors (instance_type)")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def admits(host: Profile) -> bool:
            names = hosts.metadata_of(host).get("instance_type")
            return names is None or query.flavor.name in names

        return hosts.where(admits, (type(self), query.flavor.name))

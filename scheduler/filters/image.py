"""What an image needs of the hypervisor, and the hosts that are kept for certain images."""

from collections.abc import Iterator

from oslo_utils import versionutils

from ...objects.errors import InvalidRequest
from ...providers import Hosts, Mask
from ...providers.index.index import Profile
from ..request.query import Query
from .base import Compound, Filter, Reason
from .host_state import look_up


class ImagePropertiesFilter(Compound):
    """Hosts whose hypervisor can run the image."""

    def parts(self, query: Query) -> Iterator[Filter]:
        has = dict(query.image.properties) if query.image else {}
        architecture = has.get(
            "hw_architecture", self.options.image_properties_default_architecture
        )
        named = (architecture, has.get("img_hv_type"), has.get("hw_vm_mode"))
        if not any(named):  # then Nova does not look at the other two either
            return
        yield RunsGuests(tuple(str(name) for name in named if name))
        if versions := has.get("img_hv_requested_version"):
            yield HasVersion(str(versions))
        if isinstance(bits := has.get("hw_maxphysaddr_bits"), int):
            yield HasAddressBits(bits)


class RunsGuests(Filter):
    """Hosts that support the image's architecture, hypervisor type and VM mode."""

    runs_on_rebuild = True

    def __init__(self, kind: tuple[str, ...]) -> None:
        self.kind = frozenset(kind)
        text = f"the hypervisor cannot run the image ({', '.join(kind)})"
        self.reason = Reason("image.unsupported", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(
            lambda host: any(map(self.kind.issubset, host.hypervisor.supported_instances)),
            (RunsGuests, self.kind),
        )


class HasVersion(Filter):
    """Hosts whose hypervisor version suits the image, or is not known."""

    runs_on_rebuild = True

    def __init__(self, versions: str) -> None:
        try:
            self.versions, self.predicate = versions, versionutils.VersionPredicate(versions)
        except ValueError:
            raise InvalidRequest(
                "The image property img_hv_requested_version must look like '>=6.0, <7', "
                f"not {versions[:64]!r}."
            ) from None
        text = f"the hypervisor's version is not the image's {versions[:64]!r}"
        self.reason = Reason("image.hypervisor_version", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def suits(host: Profile) -> bool:
            version = host.hypervisor.version
            return version <= 0 or self.predicate.satisfied_by(
                versionutils.convert_version_to_str(version)
            )

        return hosts.where(suits, (HasVersion, self.versions))


class HasAddressBits(Filter):
    """Hosts whose CPUs have enough physical address bits, or do not report how many."""

    runs_on_rebuild = True

    def __init__(self, bits: int) -> None:
        self.bits = bits
        text = f"the host's CPUs have fewer than the image's {bits} address bits"
        self.reason = Reason("image.address_bits", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def suits(host: Profile) -> bool:
            bits = look_up(host.hypervisor.cpu_info, ("maxphysaddr", "bits"))
            return not (isinstance(bits, int) and 0 < bits < self.bits)

        return hosts.where(suits, (HasAddressBits, self.bits))


class IsolatedHostsFilter(Compound):
    """Keeps isolated images on the isolated hosts, and by default other images off them."""

    reads = ("image_id",)

    def parts(self, query: Query) -> Iterator[Filter]:
        if query.image_id in self.options.isolated_images:
            yield OnIsolatedHost(self.settings)
        elif (
            self.options.isolated_hosts and self.options.restrict_isolated_hosts_to_isolated_images
        ):
            yield OffIsolatedHosts(self.settings)


class OnIsolatedHost(Filter):
    """Hosts that are listed in ``isolated_hosts``."""

    reason = Reason("image.isolated", "the image runs only on the isolated_hosts")
    runs_on_rebuild = True

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return _called(hosts, self.options.isolated_hosts)


class OffIsolatedHosts(Filter):
    """Hosts that are not listed in ``isolated_hosts``."""

    reason = Reason("host.isolated", "the host runs only the isolated_images")
    runs_on_rebuild = True

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return ~_called(hosts, self.options.isolated_hosts)


def _called(hosts: Hosts, names: tuple[str, ...]) -> Mask:
    return hosts.remembered(
        ("called", names),
        lambda every: every.on_hosts(uuid for name in names for uuid in every.uuids_named(name)),
    )

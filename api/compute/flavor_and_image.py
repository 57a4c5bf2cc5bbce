"""Refusing a flavor and an image that no host could ever run, alone or together."""

from collections.abc import Sequence

from ...objects import Flavor, ImageMeta, RequestSpec, read_spec
from ...objects.errors import InvalidRequest
from ...providers.numa.aliases import ConfiguredAlias, aliases_named, check_aliases
from ...providers.numa.flavors import FlavorTopology
from ...providers.numa.request import request_of
from ...providers.request.features import FeatureReader
from ...settings import Settings
from ...text import quoted
from .server_fields import DiskConfig

_CPU_LEVELS = ("sockets", "cores", "threads")
_MOST_OF_A_LEVEL = 65536


def check_flavor_and_image(
    flavor: Flavor,
    image: ImageMeta | None,
    disk_config: DiskConfig | None,
    aliases: Sequence[ConfiguredAlias] | None = None,
) -> None:
    """Raise InvalidRequest for what Nova's API refuses, and for what the scheduler cannot read.

    If ``aliases`` are given, each PCI alias that the flavor names must be one of them.
    """
    spec = RequestSpec(flavor=flavor)
    if image:
        spec.image = image
        _check_sizes(flavor, image)
    view = read_spec(spec.obj_to_primitive())
    request_of(view)
    if aliases_named(view.flavor) and aliases is not None:
        check_aliases(view.flavor, aliases)
    _check_cpu_policies(FlavorTopology(view.flavor, view.image))

    asked = FeatureReader(view.flavor, view.image)
    _check_cpu_levels(asked)
    _check_devices(asked, flavor.vcpus)
    may_resize = str(asked.image.get("hw_auto_disk_config")).strip().lower() != "disabled"
    if disk_config == "AUTO" and not may_resize:
        raise InvalidRequest(
            "The image has auto_disk_config=disabled, so diskConfig must be MANUAL."
        )


def known_aliases(settings: Settings) -> Sequence[ConfiguredAlias] | None:
    """Return the PCI aliases, or None if only a scheduler in another process may have them."""
    is_alone = settings.default.transport_url.startswith("memory:")
    return settings.pci.alias if settings.pci.alias or is_alone else None


def _check_sizes(flavor: Flavor, image: ImageMeta) -> None:
    min_ram, min_disk = (
        getattr(image, name) if image.obj_attr_is_set(name) else 0
        for name in ("min_ram", "min_disk")
    )
    if flavor.memory_mb < min_ram:
        raise InvalidRequest(f"The image needs a flavor with {min_ram} MB of memory.")
    if 0 < flavor.root_gb < min_disk:  # a disk of 0 takes the image's size
        raise InvalidRequest(f"The image needs a flavor with {min_disk} GB of disk.")


def _check_cpu_policies(topology: FlavorTopology) -> None:
    """Check the policies that ask for nothing, which the scheduler passes over."""
    if topology.cpu_policy() or topology.thread_policy():
        layout = topology.layout()
        if topology.thread_policy() and not (layout and layout.pinned):
            raise InvalidRequest("hw:cpu_thread_policy needs hw:cpu_policy dedicated or mixed.")


def _check_cpu_levels(asked: FeatureReader) -> None:
    """Check the guest's sockets, cores and threads. A flavor's own excess is only ignored."""
    for level in _CPU_LEVELS:
        most = _within_flavors(asked, f"cpu_max_{level}") or _MOST_OF_A_LEVEL
        if _numbers(asked, f"cpu_{level}")[1] > most:
            raise InvalidRequest(f"The image's hw_cpu_{level} is over hw:cpu_max_{level}, {most}.")


def _check_devices(asked: FeatureReader, vcpus: int) -> None:
    _within_flavors(asked, "serial_port_count")
    asked.flag("hw:pmu")
    if vcpus > 1:
        asked.flag("hw:vif_multiqueue_enabled")
    has_pages = asked.flavor.get("hw:mem_page_size") or asked.image.get("hw_mem_page_size")
    if asked.flag("hw:locked_memory") and not has_pages:
        raise InvalidRequest("hw:locked_memory needs hw:mem_page_size.")


def _within_flavors(asked: FeatureReader, name: str) -> int:
    """Return the image's number, which may not pass the flavor's, or else the flavor's."""
    of_flavor, of_image = _numbers(asked, name)
    if of_flavor and of_image > of_flavor:
        raise InvalidRequest(
            f"The image's hw_{name}, {of_image}, is over the flavor's hw:{name}, {of_flavor}."
        )
    return of_image or of_flavor


def _numbers(asked: FeatureReader, name: str) -> tuple[int, int]:
    """Return the flavor's ``hw:name`` and the image's ``hw_name``. One that is unset is 0."""
    text, of_image = asked.flavor.get(f"hw:{name}", "0"), asked.image.get(f"hw_{name}")
    try:
        return int(text), of_image if isinstance(of_image, int) else 0
    except ValueError:
        raise InvalidRequest(f"hw:{name} must be a whole number, not {quoted(text)}.") from None

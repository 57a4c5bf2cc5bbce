"""Refusing a flavor whose NUMA topology or PCI devices no host could ever give."""

from ...objects import Flavor, ImageMeta, RequestSpec, read_spec
from ...providers.numa.aliases import aliases_named, check_aliases, policy_of
from ...providers.numa.flavors import mentions_numa
from ...providers.numa.request import request_of
from ...settings import Settings


def check_guest_hardware(settings: Settings, flavor: Flavor, image: ImageMeta | None) -> None:
    """Raise InvalidRequest for an impossible topology, or for an alias that is not defined."""
    spec = RequestSpec(flavor=flavor)
    if image:
        spec.image = image
    view = read_spec(spec.obj_to_primitive())
    if mentions_numa(view.flavor, view.image):
        request_of(view)
    if aliases_named(view.flavor):
        policy_of(view.flavor, view.image)
        # A scheduler in another process may be the only one that has been given the aliases.
        if settings.pci.alias or settings.default.transport_url.startswith("memory:"):
            check_aliases(view.flavor, settings.pci.alias)

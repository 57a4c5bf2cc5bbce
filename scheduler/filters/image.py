"""What an image needs of the hypervisor."""

from ...providers import Hosts, Mask
from ..query import Query
from .base import Filter, Reason

_PROPERTIES = ("hw_architecture", "img_hv_type", "hw_vm_mode")


class ImagePropertiesFilter(Filter):
    reason = Reason("image.unsupported", "the hypervisor cannot run the image")
    runs_on_rebuild = True

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        properties = dict(query.image.properties) if query.image else {}
        wanted = {value for name in _PROPERTIES if (value := properties.get(name))}
        return hosts.where(
            lambda host: (
                not wanted
                or any(wanted <= set(kind) for kind in host.hypervisor.supported_instances)
            )
        )

"""The Flavor, which gives a server's size."""

from collections.abc import Iterable, Mapping

from .base import SoftDeleted, field, register
from .fields import Amount


@register
class Flavor(SoftDeleted):
    """A server's size: memory and swap in MB, disks in GB, and the rest in ``extra_specs``."""

    VERSION = "1.2"

    id: int
    flavorid: str
    name: str | None
    vcpus: Amount
    memory_mb: Amount
    root_gb: Amount = field(default=0)
    ephemeral_gb: Amount = field(default=0)
    swap: Amount = field(default=0)
    extra_specs: dict[str, str] = field(default={})
    rxtx_factor: float | None = field(default=1.0)
    vcpu_weight: int | None = field(default=0)
    disabled: bool = field(default=False)
    is_public: bool = field(default=True)
    projects: list[str]
    description: str | None = field(since="1.2")


def flavor_for(
    name: str,
    resources: Mapping[str, int] | Iterable[tuple[str, int]],
    extra_specs: Mapping[str, str] | Iterable[tuple[str, str]] = (),
) -> Flavor:
    """Return a flavor that asks for these amounts. With PCPU and no VCPU, it has that many CPUs."""
    others = dict(resources)
    return Flavor(
        name=name,
        vcpus=others.pop("VCPU", others.get("PCPU", 0)),
        memory_mb=others.pop("MEMORY_MB", 0),
        root_gb=others.pop("DISK_GB", 0),
        extra_specs={f"resources:{kind}": str(n) for kind, n in others.items()} | dict(extra_specs),
    )

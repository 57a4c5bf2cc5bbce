"""The NUMA guest that a flavor and an image describe, for a caller that sends no topology.

Nova's API works this out itself. Ours does not, and neither do the diagnostics.
"""

import re
from collections.abc import Hashable, Iterable
from itertools import count, takewhile
from typing import Any, NamedTuple

from oslo_utils.strutils import bool_from_string

from ...objects.errors import InvalidRequest
from ...objects.glance import cpu_set
from ...objects.spec_view import FlavorView, ImageView
from .topology import MAX_CELLS, GuestCell, NumaGuest, PageSize

MAX_CPUS = 8192
HYPERTHREADING = "HW_CPU_HYPERTHREADING"

# Extra specs and image properties that bear on a NUMA topology, with the values that do not.
_KEYS = {
    "cpu_policy": ("shared",),
    "cpu_thread_policy": ("prefer",),
    "cpu_dedicated_mask": (),
    "cpu_realtime": ("no", "n", "false", "f", "off", "0"),
    "emulator_threads_policy": ("share",),
    "mem_page_size": (),
    "numa_nodes": (),
    "pmem": (),
}
_SIZE = re.compile(r"([0-9]{1,9})(?:([kKMGT])i?B)?")
_KIB = {None: 1, "k": 1, "K": 1, "M": 2**10, "G": 2**20, "T": 2**30}


def mentions_numa(flavor: FlavorView, image: ImageView | None) -> bool:
    """Say whether any extra spec or image property could give the guest a NUMA topology."""
    for key, value in (*flavor.extra_specs, *(image.properties if image else ())):
        harmless = _KEYS.get(key[3:]) if key.startswith(("hw:", "hw_")) else None
        if key.startswith("resources") and key.endswith(":PCPU"):
            harmless = ("0",)
        if harmless is not None and value and str(value).lower() not in harmless:
            return True
    return False


def layout_of(flavor: FlavorView, image: ImageView | None) -> "GuestLayout | None":
    """Return the topology that a flavor and an image ask for, if any."""
    return FlavorTopology(flavor, image).layout() if mentions_numa(flavor, image) else None


def size_in_kb(text: str) -> int | None:
    """Read a page size such as 2048 or 1GB, or return None if it is not one."""
    match = _SIZE.fullmatch(text)
    return int(match[1]) * _KIB[match[2]] if match else None


class GuestLayout(NamedTuple):
    """A guest's topology, with the numbers of the CPUs in each cell, and of those to be pinned."""

    guest: NumaGuest
    vcpus: tuple[frozenset[int], ...]
    pinned: frozenset[int]
    realtime: frozenset[int]


class FlavorTopology:
    """Reads a guest's NUMA topology from a flavor and an image.

    Its methods raise InvalidRequest for what Nova's API would not accept.
    """

    def __init__(self, flavor: FlavorView, image: ImageView | None) -> None:
        self._flavor, self._specs = flavor, dict(flavor.extra_specs)
        self._image: dict[str, Any] = dict(image.properties) if image else {}

    def cpu_policy(self) -> str | None:
        """Return the stated policy. An image may not pin more than its flavor allows."""
        policies = ("shared", "mixed", "dedicated")
        of_flavor, of_image = self._both("cpu_policy", policies)
        if of_flavor and of_image and policies.index(of_image) > policies.index(of_flavor):
            raise self._clash("cpu_policy")
        return of_flavor or of_image

    def thread_policy(self) -> str | None:
        of_flavor, of_image = self._both("cpu_thread_policy", ("prefer", "isolate", "require"))
        if of_flavor not in (None, "prefer") and of_image not in (None, of_flavor):
            raise self._clash("cpu_thread_policy")
        return of_flavor or of_image

    def guest(self) -> NumaGuest | None:
        """Return the guest's topology, or None if it needs none."""
        layout = self.layout()
        return layout and layout.guest

    def layout(self) -> GuestLayout | None:
        """Return the guest's topology with the numbers of its CPUs, or None if it needs none."""
        if self._flavor.vcpus > MAX_CPUS:
            raise InvalidRequest(f"A guest with a NUMA topology has at most {MAX_CPUS} CPUs.")
        emulator, _ = self._both("emulator_threads_policy", ("share", "isolate"))
        isolates = emulator == "isolate"
        policy: Any = self._policy_by_class(isolates) or self.cpu_policy() or "shared"
        threads: Any = self._threads_by_trait() or self.thread_policy() or "prefer"
        if policy == "shared" and (isolates or threads != "prefer"):
            raise InvalidRequest(
                "hw:cpu_thread_policy and hw:emulator_threads_policy=isolate need pinned CPUs. "
                "Set hw:cpu_policy to dedicated or mixed."
            )
        realtime = self._realtime(policy, emulator)
        pinned, size, nodes = self._pinned(policy, realtime), self._page_size(), self._nodes()
        if not (nodes or size or pinned or self._specs.get("hw:pmem", "").strip(", ")):
            return None
        shares = list(self._shares(nodes or 1))
        cells = (
            GuestCell(memory, len(cpus - pinned), len(cpus & pinned), size, policy, threads)
            for cpus, memory in shares
        )
        vcpus = tuple(frozenset(cpus) for cpus, _ in shares)
        guest = NumaGuest(tuple(cells), isolates)
        return GuestLayout(guest, vcpus, frozenset(pinned), frozenset(realtime))

    def _policy_by_class(self, isolates: bool) -> str | None:
        shared, dedicated = self._asked("VCPU"), self._asked("PCPU")
        if sum(map(bool, (shared, dedicated, self.cpu_policy()))) > 1:
            raise InvalidRequest(
                "Use only one of hw:cpu_policy, resources:VCPU and resources:PCPU."
            )
        if dedicated and dedicated != (needed := self._flavor.vcpus + isolates):
            raise InvalidRequest(
                f"resources:PCPU must be {needed}, not {dedicated}: one for each of the flavor's "
                "CPUs, and one more for isolated emulator threads."
            )
        return "dedicated" if dedicated else None

    def _threads_by_trait(self) -> str | None:
        wanted = next(iter(self._numbered("trait", HYPERTHREADING)), None)
        if not wanted and HYPERTHREADING in self._image.get("traits_required", ()):
            wanted = "required"
        if wanted and self.thread_policy():
            raise InvalidRequest(f"Use hw:cpu_thread_policy or trait:{HYPERTHREADING}, not both.")
        return {"required": "require", "forbidden": "isolate"}.get(wanted or "")

    def _realtime(self, policy: str, emulator: str | None) -> set[int]:
        """Return the numbers of the guest's real-time CPUs."""
        if not bool_from_string(self._specs.get("hw:cpu_realtime")):
            return set()
        name, every = "cpu_realtime_mask", set(range(self._flavor.vcpus))
        text = self._image.get(f"hw_{name}") or self._specs.get(f"hw:{name}")
        realtime = self._masked(name, text) if text else every
        if policy == "shared" or (realtime == every and not emulator):
            raise InvalidRequest(
                "hw:cpu_realtime needs pinned CPUs, and either hw:emulator_threads_policy or "
                "an hw:cpu_realtime_mask that leaves a CPU out."
            )
        return realtime

    def _pinned(self, policy: str, realtime: set[int]) -> set[int]:
        """Return the numbers of the guest's pinned CPUs."""
        every, mask = set(range(self._flavor.vcpus)), self._specs.get("hw:cpu_dedicated_mask")
        if policy != "mixed" and not mask:
            return every if policy == "dedicated" else set()
        pinned = self._masked("cpu_dedicated_mask", mask) if mask else realtime
        if policy != "mixed" or bool(mask) == bool(realtime) or (mask and pinned == every):
            raise InvalidRequest(
                "hw:cpu_policy=mixed goes with one of hw:cpu_dedicated_mask and hw:cpu_realtime, "
                "and the mask must leave a CPU shared."
            )
        return pinned

    def _masked(self, name: str, mask: str) -> set[int]:
        last = self._flavor.vcpus - 1
        cpus = cpu_set(f"0-{last},{mask}" if mask.strip().startswith("^") else mask, f"hw:{name}")
        if not cpus or max(cpus) > last:
            raise InvalidRequest(f"hw:{name} must name some of the CPUs 0 to {last}.")
        return cpus

    def _page_size(self) -> PageSize | None:
        of_flavor, of_image = self._both("mem_page_size")
        if of_image and of_flavor not in ("large", "any"):
            raise InvalidRequest(
                "An image may set hw_mem_page_size only if the flavor's hw:mem_page_size is "
                "large or any."
            )
        text: Any = of_image or of_flavor
        if text in (None, "small", "large", "any"):
            size: PageSize | None = text
            return size
        if (size_kb := size_in_kb(text)) is None:
            raise InvalidRequest(
                "hw:mem_page_size must be small, large, any, or a size such as 2048 or 1GB, "
                f"not {text[:64]!r}."
            )
        return size_kb or None

    def _nodes(self) -> int | None:
        of_flavor, of_image = self._both("numa_nodes")
        if of_flavor and of_image:
            raise self._clash("numa_nodes")
        text = of_flavor or of_image
        return _number("numa_nodes", text, MAX_CELLS) if text else None

    def _shares(self, nodes: int) -> Iterable[tuple[set[int], int]]:
        """Return the CPUs and the memory of each cell."""
        vcpus, memory = self._flavor.vcpus, self._flavor.memory_mb
        cpus = [
            set(each) if isinstance(each, tuple) else cpu_set(each, "hw:numa_cpus")
            for each in self._per_node("numa_cpus")
        ]
        sizes = [_number("numa_mem", str(each), memory) for each in self._per_node("numa_mem")]
        if not (cpus or sizes):
            share = vcpus // nodes
            cpus = [set(range(node * share, (node + 1) * share)) for node in range(nodes)]
            sizes = [memory // nodes] * nodes
        listed = sorted(cpu for each in cpus for cpu in each)
        if {len(cpus), len(sizes)} != {nodes} or (listed, sum(sizes)) != ([*range(vcpus)], memory):
            raise InvalidRequest(
                f"{vcpus} CPUs and {memory} MB must divide evenly among {nodes} NUMA nodes, or "
                "hw:numa_cpus.N and hw:numa_mem.N must share all of them out, for every node."
            )
        return zip(cpus, sizes, strict=True)

    def _per_node(self, name: str) -> list[Hashable]:
        keys = takewhile(self._specs.__contains__, (f"hw:{name}.{node}" for node in count()))
        of_flavor: list[Hashable] = [self._specs[key] for key in keys]
        if of_flavor and f"hw_{name}" in self._image:
            raise self._clash(name)
        return of_flavor or list(self._image.get(f"hw_{name}", ()))

    def _asked(self, resource_class: str) -> int:
        """Sum a class over the ``resources`` extra specs, which were checked to be numbers."""
        return sum(map(int, self._numbered("resources", resource_class)))

    def _numbered(self, prefix: str, name: str) -> list[str]:
        pattern = re.compile(f"{prefix}([1-9][0-9]*)?:{name}")
        return [value for key, value in self._specs.items() if pattern.fullmatch(key)]

    def _both(self, name: str, allowed: tuple[str, ...] = ()) -> tuple[str | None, str | None]:
        """Return the flavor's ``hw:name`` and the image's ``hw_name``."""
        of_flavor, of_image = self._specs.get(f"hw:{name}"), self._image.get(f"hw_{name}")
        if of_flavor and allowed and of_flavor not in allowed:
            raise InvalidRequest(
                f"hw:{name} must be one of {', '.join(allowed)}, not {of_flavor[:64]!r}."
            )
        return of_flavor or None, None if of_image in (None, "") else str(of_image)

    def _clash(self, name: str) -> InvalidRequest:
        return InvalidRequest(f"The flavor's hw:{name} does not allow the image's hw_{name}.")


def _number(name: str, text: str, most: int) -> int:
    if not (re.fullmatch(r"\s*[0-9]{1,10}\s*", text) and 1 <= int(text) <= most):
        raise InvalidRequest(f"hw:{name} must be a number from 1 to {most}, not {text[:64]!r}.")
    return int(text)

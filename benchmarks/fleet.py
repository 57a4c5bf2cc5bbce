"""Generates the fleet, as the contents of a fleet file. Equal arguments give an equal fleet."""

import random
import uuid
from typing import Any

Json = dict[str, Any]

SEED = 1
ZONES = ("az1", "az2", "az3")
SMALLEST = {"VCPU": 1, "MEMORY_MB": 2048, "DISK_GB": 20}
# Each flavor, as a multiple of the smallest. The two biggest only fill hosts, with few instances.
SIZES = {"small": 1, "medium": 2, "large": 4, "huge": 16, "giant": 32}
FLAVORS = {
    name: {resource: size * amount for resource, amount in SMALLEST.items()}
    for name, size in SIZES.items()
}
FLAVORS["gpu"] = FLAVORS["large"] | {"VGPU": 1}
# The same sizes with dedicated CPUs. Each such guest also has an SR-IOV port on PHYSNET.
PINNED_FLAVORS = {
    f"pinned-{name}": {"PCPU" if kind == "VCPU" else kind: n for kind, n in FLAVORS[name].items()}
    for name in ("small", "medium", "large")
}
EVERY_FLAVOR = FLAVORS | PINNED_FLAVORS
PHYSNET, FUNCTIONS_PER_CELL, SHARED_CPUS_PER_CELL, CELLS_PER_HOST = "fast", 16, 2, 2
GPUS_PER_HOST, VGPUS_PER_GPU = 2, 4
REQUESTED_FLAVORS = ("small", "medium", "large")
# vCPUs, memory in MiB, disk in GiB
HOST_SIZES = ((32, 131072, 1000), (64, 262144, 2000), (128, 524288, 4000))
COMMON_TRAITS = (
    "COMPUTE_IMAGE_TYPE_QCOW2",
    "COMPUTE_IMAGE_TYPE_RAW",
    "COMPUTE_NET_ATTACH_INTERFACE",
    "COMPUTE_NODE",
    "COMPUTE_VOLUME_EXTEND",
    "HW_CPU_X86_SSE42",
    "OWNER_NOVA",
)
TRAIT_ODDS = {"HW_CPU_X86_AVX2": 0.7, "HW_CPU_X86_AVX512F": 0.3, "STORAGE_DISK_SSD": 0.5}
MAX_INSTANCES = 6


def generate(
    count: int, fullness: float | None = None, gpus: bool = False, nfv: bool = False
) -> Json:
    """Each host has a few instances, or enough to use the share `fullness` of its disk.

    Disk is what every size of host runs out of first. With `gpus`, each host has child providers.
    With `nfv`, most CPUs are dedicated, and every instance is pinned.
    """
    rng = random.Random(SEED)
    hosts = [_host(rng, index, fullness) for index in range(count)]
    for host in hosts if gpus else ():
        host["children"] = [
            {"name": f"gpu{n}", "uuid": _uuid(rng), "inventories": {"VGPU": VGPUS_PER_GPU}}
            for n in range(GPUS_PER_HOST)
        ]
    for host in hosts if nfv else ():
        _dedicate(host)

    def aggregate(name: str, metadata: Json, members: list[str]) -> Json:
        return {"name": name, "uuid": _uuid(rng), "metadata": metadata, "hosts": members}

    aggregates = [
        aggregate(z, {"availability_zone": z}, [h["name"] for h in hosts if h["zone"] == z])
        for z in ZONES
    ]
    with_ssd = [host["name"] for host in hosts if "STORAGE_DISK_SSD" in host["traits"]]
    return {
        "format": 1,
        "seed": SEED,
        "cell_uuid": _uuid(rng),
        "project_id": _uuid(rng),
        "user_id": _uuid(rng),
        "hypervisor": {
            "type": "QEMU",
            "version": 8002002,
            "supported_instances": [["x86_64", "kvm", "hvm"], ["x86_64", "qemu", "hvm"]],
        },
        "flavors": EVERY_FLAVOR if nfv else FLAVORS,
        "aggregates": [*aggregates, aggregate("ssd", {"ssd": "true"}, with_ssd)],
        "hosts": hosts,
    }


def one_instance_on_each(count: int) -> dict[str, str]:
    """Return an instance's UUID on each of some hosts, in any default fleet of twice as many."""
    occupied = [host for host in generate(2 * count)["hosts"] if host["instances"]]
    return {host["name"]: host["instances"][0]["uuid"] for host in occupied[:count]}


def _host(rng: random.Random, index: int, fullness: float | None) -> Json:
    vcpus, memory_mb, disk_gb = rng.choice(HOST_SIZES)
    if fullness is None:
        flavors = rng.choices(REQUESTED_FLAVORS, k=rng.randint(0, MAX_INSTANCES))
    else:
        flavors = _fewest_flavors(round(fullness * disk_gb / SMALLEST["DISK_GB"]))
    return {
        "name": f"host{index:05d}",
        "uuid": _uuid(rng),
        "service_uuid": _uuid(rng),
        "zone": ZONES[index % len(ZONES)],
        "numa_cells": 0,
        "inventories": {
            "VCPU": {"total": vcpus, "reserved": 0, "allocation_ratio": 4.0},
            "MEMORY_MB": {"total": memory_mb, "reserved": 512, "allocation_ratio": 1.0},
            "DISK_GB": {"total": disk_gb, "reserved": 0, "allocation_ratio": 1.0},
        },
        "traits": [*COMMON_TRAITS, *(t for t, odds in TRAIT_ODDS.items() if rng.random() < odds)],
        "instances": [{"uuid": _uuid(rng), "flavor": flavor} for flavor in flavors],
    }


def _dedicate(host: Json) -> None:
    cpus, shared = host["inventories"]["VCPU"], CELLS_PER_HOST * SHARED_CPUS_PER_CELL
    dedicated = {"total": cpus["total"] - shared, "reserved": 0, "allocation_ratio": 1.0}
    host["inventories"] |= {"VCPU": cpus | {"total": shared}, "PCPU": dedicated}
    host["numa_cells"] = CELLS_PER_HOST
    for instance in host["instances"]:
        instance["flavor"] = f"pinned-{instance['flavor']}"


def _fewest_flavors(total_size: int) -> list[str]:
    flavors = []
    for name, size in reversed(SIZES.items()):
        count, total_size = divmod(total_size, size)
        flavors += [name] * count
    return flavors


def _uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))

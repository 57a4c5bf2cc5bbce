"""Seeded cases in which NUMA cells decide. Topologies are Nova's own objects, as it stores them."""

from dataclasses import replace

from kilonova.providers import Inventory, Provider
from kilonova.providers.host import Host

from .cases import ALWAYS, Case, Request
from .stock_nova import objects
from .vocabulary import CELLS, IMAGES

THREADS = "HW_CPU_HYPERTHREADING"
PHYSNETS = ("left", "right")


class NumaCase(Case):
    is_numa = True

    def __init__(self, seed):
        super().__init__(seed)
        self.siblings = self._one(0, 1, 1, 4)

    def _add_host(self, name):
        if len(self.hosts) == 5:
            return
        one, maybe = self._one, self._maybe
        host = Host(self._uuid(), name, CELLS[0])
        self.hosts[host.uuid] = host
        threads, undivided = one(1, 1, 2, 2, 2, 4), maybe(0.25)
        cells = [self._cell(n, threads, undivided) for n in range(one(1, 2, 2, 2, 3, 4))]
        if maybe(0.3):
            for cell in cells:
                cell.network_metadata = objects.NetworkMetadata(
                    physnets=set(self._some(PHYSNETS, 0.4)), tunneled=maybe(0.4)
                )
        sizes = {
            "VCPU": sum(len(cell.cpuset) for cell in cells) or 1,
            "PCPU": 0 if undivided else sum(len(cell.pcpuset) for cell in cells),
            "MEMORY_MB": sum(cell.memory for cell in cells),
            "DISK_GB": 1000,
        }
        inventories = {name: Inventory(total) for name, total in sizes.items() if total}
        for kind, ratios in (("VCPU", (1.0, 2.0, 4.0)), ("MEMORY_MB", (1.0, 1.5))):
            inventories[kind] = replace(inventories[kind], allocation_ratio=one(*ratios))
        traits = frozenset(["OWNER_NOVA", *([THREADS] if threads > 1 and maybe(0.9) else [])])
        node = self._uuid()
        self._add(Provider(node, f"{name}-node", node, None, host.uuid, 0, inventories, traits))
        if maybe(0.9):
            self.topologies[node] = objects.NUMATopology(cells=cells)._to_json()

    def _cell(self, number, threads, undivided):
        one, first = self._one, 100 * number
        starts = range(first, first + one(4, 8, 12, 16), threads)
        cores = [set(range(start, start + threads)) for start in starts]
        every = set().union(*cores)
        shared = every if undivided else set(sorted(every)[: one(0, 1, 2, 4, 4)])
        dedicated = every if undivided else every - shared
        memory, pages, used = one(4096, 8192), [], 0
        sizes = [(2048, one(0, 512, 1024)), (1048576, one(0, 1, 2))][: one(0, 1, 2, 2)]
        sizes.append((4, (memory * 1024 - sum(size * total for size, total in sizes)) // 4))
        for size, total in self._chance.sample(sizes, len(sizes)):
            taken = int(total * one(0, 0, 0.25, 0.5, 0.9))
            reserved = (total - taken) // one(4, 10**9, 10**9)
            pages.append(
                objects.NUMAPagesTopology(size_kb=size, total=total, used=taken, reserved=reserved)
            )
            used += taken * size // 1024
        return objects.NUMACell(
            id=10 + number,  # Nova confuses unequal guest cells whose ids are the host's too
            socket=number,
            cpuset=shared,
            pcpuset=dedicated,
            pinned_cpus=set(self._some(sorted(dedicated), one(0, 0.2, 0.5))),
            siblings=cores,
            cpu_usage=len(shared) * one(0, 0, 1, 2),
            memory=memory,
            memory_usage=used,
            mempages=pages if self._maybe(0.96) else [],
        )

    def _options(self):
        filters = [*ALWAYS, *(["NUMATopologyFilter"] if self._maybe(0.92) else [])]
        return {
            "filter_scheduler": {"enabled_filters": filters, "host_subset_size": 1},
            "workarounds": {"disable_fallback_pcpu_query": self._maybe(0.3)},
            "compute": {"packing_host_numa_cells_allocation_strategy": self._maybe(0.5)},
            "pci": {"alias": []},
        }

    def _request(self):
        one, maybe = self._one, self._maybe
        nodes, cpus = one(1, 1, 1, 2, 2, 3), one(1, 2, 2, 3, 4)
        vcpus, memory = nodes * cpus, nodes * one(512, 1024, 1024, 2048, 3000)
        flavor = {"name": "numa", "vcpus": vcpus, "memory_mb": memory, "swap": 0}
        flavor |= {"root_gb": 1, "ephemeral_gb": 0}
        specs = {"hw:numa_nodes": str(nodes)} | self._pinning(vcpus)
        if nodes == 1 and maybe(0.7):
            del specs["hw:numa_nodes"]
        if nodes == 2 and maybe(0.4):
            specs |= {"hw:numa_cpus.0": "0", "hw:numa_cpus.1": f"0-{vcpus - 1},^0"}
            specs |= {"hw:numa_mem.0": str(size := one(512, memory - 512))}
            specs |= {"hw:numa_mem.1": str(memory - size + (maybe(0.05)))}
        if maybe(0.4):
            specs["hw:mem_page_size"] = one("small", "large", "any", "4", "2048", "2MB", "1GB")
        properties = {}
        for name in self._some(("cpu_policy", "cpu_thread_policy", "numa_nodes"), 0.15):
            if value := specs.pop(f"hw:{name}", None):
                properties[f"hw_{name}"] = value
        if maybe(0.06):  # which the flavor may well forbid
            properties |= one(
                {"hw_mem_page_size": "2048"},
                {"hw_cpu_policy": "dedicated"},
                {"hw_cpu_thread_policy": "isolate"},
                {"hw_numa_nodes": 2},
            )
        image = {"id": IMAGES[0], "disk_format": "raw"}
        request = Request(self._uuid(), "red", flavor, specs, image, properties)
        request.fields |= {"is_bfv": False, "availability_zone": None}
        request.as_nova = maybe(0.6)
        if request.as_nova and maybe(0.6):
            request.fields["network_metadata"] = objects.NetworkMetadata(
                physnets=set(self._some(PHYSNETS, 0.6)), tunneled=maybe(0.5)
            )
        if maybe(0.04):
            request.fields["force_hosts"] = [one(*self.hosts.values()).name]
        return request

    def _pinning(self, vcpus):
        one, maybe = self._one, self._maybe
        kind = one("none", "shared", "mixed", "realtime", "class", *["dedicated"] * 5)
        if kind in ("none", "shared") or (vcpus == 1 and kind in ("mixed", "realtime")):
            return {"hw:cpu_policy": "shared"} if kind == "shared" else {}
        emulator = one(None, None, "share", "isolate")
        specs = {"hw:emulator_threads_policy": emulator} if emulator else {}
        if kind == "class":
            specs["resources:PCPU"] = str(vcpus + (emulator == "isolate"))
            return specs | (
                {f"trait:{THREADS}": one("required", "forbidden")} if maybe(0.4) else {}
            )
        specs["hw:cpu_policy"] = "dedicated" if kind == "dedicated" else "mixed"
        if kind == "mixed":
            specs["hw:cpu_dedicated_mask"] = one("0", "^0", f"{vcpus // 2}-{vcpus - 1}")
        if kind == "realtime":
            specs |= {"hw:cpu_realtime": "yes", "hw:cpu_realtime_mask": "^0"}
        if maybe(0.55):
            specs["hw:cpu_thread_policy"] = one("prefer", "isolate", "require")
        return specs

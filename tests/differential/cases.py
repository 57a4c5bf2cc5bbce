"""Seeded random fleets, settings and requests, as plain records that both schedulers are given.

Each feature is rare, so that most requests keep several hosts for the weighers to tell apart.
"""

import json
import random
import uuid
from dataclasses import dataclass, field

from kilonova.providers import Inventory, Provider
from kilonova.providers.host import AggregateInfo, Host, Hypervisor, PciPool
from kilonova.providers.provider import Usage
from kilonova.scheduler.plugins import FILTERS, WEIGHERS

from tests.support.neutron import FakeNeutron

from .vocabulary import (
    ALIASES,
    CAPABILITIES,
    CELLS,
    EXTRA_SPECS,
    GUEST_KINDS,
    HINTS,
    IMAGE_PROPERTIES,
    IMAGES,
    LOOKS,
    METADATA,
    METRICS,
    POOLS,
    PROJECTS,
    STATS,
    TRAITS,
)

# These bind us even when they are not enabled, which is a listed difference.
ALWAYS = ("ServerGroupAffinityFilter", "ServerGroupAntiAffinityFilter", "PciPassthroughFilter")
# NUMA has cases of its own.
PLAIN_FILTERS = [kind.__name__ for kind in FILTERS if kind.__name__ != "NUMATopologyFilter"]
POLICIES = ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity")
PREFILTERS = (
    "limit_tenants_to_placement_aggregate",
    "placement_aggregate_required_for_tenants",
    "enable_isolated_aggregate_filtering",
    "query_placement_for_image_type_support",
    "image_metadata_prefilter",
)


@dataclass
class Request:
    uuid: str
    project_id: str
    flavor: dict
    extra_specs: dict
    image: dict
    properties: dict
    fields: dict = field(default_factory=dict)  # more of the RequestSpec's own
    hints: dict = field(default_factory=dict)
    destination: dict | None = None
    group: dict | None = None
    ports: list = field(default_factory=list)  # each SR-IOV port's InstancePCIRequest
    networks: list = field(default_factory=list)  # each NetworkRequest
    as_nova: bool = True  # our conductor leaves PCI aliases and NUMA cells to the scheduler


class Case:
    is_numa = False

    def __init__(self, seed):
        self.seed, self._chance = seed, random.Random(seed)
        self.hosts, self.providers, self.usages = {}, {}, {}
        self.servers = {}  # the host of each
        self.silent = set()
        self.topologies = {}  # Nova's JSON, by node
        self.pci_stats = {}  # the same
        self.reports = {}  # by node: its host_ip, its driver's stats, and its metrics
        self.neutron = FakeNeutron()
        self.images = {}  # the properties of each server's image
        self.aggregates = {a.uuid: a for a in self._aggregates()}
        self._cells = CELLS if self._maybe(0.15) else CELLS[:1]
        self._is_nested = self._maybe(0.12)
        self._has_failures = self._maybe(0.3)
        for number in range(self._chance.randint(5, 14)):
            self._add_host(f"host{number}")
        self.options = self._options()
        self.request = self._request()
        self.has_sibling = self._maybe(0.25)

    def columns(self, node):
        """Return some of a node's row in ``compute_nodes``, as nova-compute writes it."""
        report = self.reports.get(node, {"host_ip": None, "stats": {}, "metrics": {}})
        source = {"source": "driver", "timestamp": "2026-01-01T00:00:00.000000"}
        metrics = [{"name": n, "value": v, **source} for n, v in report["metrics"].items()]
        return report | {"stats": json.dumps(report["stats"]), "metrics": json.dumps(metrics)}

    def _maybe(self, odds):
        return self._chance.random() < odds

    def _one(self, *choices):
        return self._chance.choice(choices)

    def _some(self, choices, odds):
        return [choice for choice in choices if self._maybe(odds)]

    def _uuid(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))

    def _aggregates(self):
        for zone in ("east", "west"):
            yield AggregateInfo(self._uuid(), zone, {"availability_zone": zone})
        for number in range(4):
            metadata = {key: self._one(*METADATA[key]) for key in self._some(METADATA, 0.14)}
            metadata |= {"tier": self._one("gold", "gold, silver", "bronze")}
            metadata |= {"speed": self._one("10", "25,40", "100")}
            yield AggregateInfo(self._uuid(), f"aggregate{number}", metadata)

    def _add_host(self, name):
        one, some, maybe = self._one, self._some, self._maybe
        east, west, *others = self.aggregates
        aggregates = frozenset([*one([east], [west], []), *some(others, 0.3)])
        pools = {
            PciPool(f"CUSTOM_POOL_{n}", POOLS[n]): one(1, 2, 4, 120)
            for n in some(range(len(POOLS)), 0.4)
        }
        cpu = {"vendor": one("Intel", "AMD"), "features": some(("aes", "avx", "sse4"), 0.7)}
        cpu |= {"topology": {"cores": one(4, 8, 16)}}
        cpu |= {"maxphysaddr": {"bits": one(40, 46, 52)}} if maybe(0.8) else {}
        hypervisor = Hypervisor(
            one("QEMU", "QEMU", "ironic"),
            one(6002000, 8002002, 9000000),
            tuple(some(GUEST_KINDS, 0.6)),
            json.dumps(cpu),
            tuple(pools),
        )
        host = Host(
            self._uuid(),
            name,
            one(*self._cells),
            maybe(0.04),
            None,
            maybe(0.04),
            aggregates,
            hypervisor,
        )
        self.hosts[host.uuid] = host
        self.silent.update([host.uuid] if maybe(0.04) else [])

        vcpus = one(4, 8, 32)
        inventories = {
            "VCPU": Inventory(
                vcpus,
                one(0, 1),
                one(1.0, 1.5, 4.0),
                max_unit=vcpus,
                step_size=2 if maybe(0.05) else 1,
            ),
            "MEMORY_MB": Inventory(one(8192, 16384, 65536), one(0, 512), one(1.0, 1.5)),
            "DISK_GB": Inventory(one(60, 200, 1000), one(0, 10), one(1.0, 2.0)),
        }
        inventories |= {
            n: Inventory(one(1, 4)) for n in some(("MEM_ENCRYPTION_CONTEXT", "CUSTOM_GOLD"), 0.7)
        }
        inventories |= {pool.resource_class: Inventory(count) for pool, count in pools.items()}
        traits = {"OWNER_NOVA", *some(TRAITS, 0.75)}
        # This one shows that the host is new enough to be held to all of Nova 34's TPM traits.
        traits.add("COMPUTE_SECURITY_TPM_SECRET_SECURITY_DEPLOYMENT")
        traits |= {"COMPUTE_STATUS_DISABLED"} if host.disabled else set()
        node = self._uuid()
        self._add(
            Provider(
                node,
                f"{name}-node",
                node,
                None,
                host.uuid,
                0,
                inventories,
                frozenset(traits),
                aggregates,
            ),
            consumers=(servers := one(0, 1, 2, 3, 6)),
            io_ops=one(0, 0, 1, 2, 9),
            failed_builds=one(0, 0, 1, 3) if self._has_failures else 0,
        )
        for server in (self._uuid() for _ in range(servers)):
            self.servers[server] = host
            self.images[server] = {k: v for each in some(LOOKS, 0.4) for k, v in each.items()}
        self.reports[node] = {
            "host_ip": one("10.0.0.7", "10.0.0.200", "10.0.1.7", "10.9.0.1", "fd00::7"),
            "stats": {key: one(*STATS[key]) for key in some(STATS, 0.7)},
            "metrics": {name: one(*METRICS[name]) for name in some(METRICS, 0.9)},
        }
        for number in range(one(0, 1, 2, 3) if self._is_nested else 0):
            stock, traits = {"VGPU": Inventory(one(2, 4))}, frozenset(some(["CUSTOM_FAST"], 0.5))
            self._add(
                Provider(
                    self._uuid(), f"{name}-gpu{number}", node, node, host.uuid, 0, stock, traits
                )
            )

    def _add(self, provider, **counts):
        share = self._chance.random
        used = {name: int(i.capacity * share() ** 3) for name, i in provider.inventories.items()}
        self.providers[provider.uuid] = provider
        self.usages[provider.uuid] = Usage(
            provider.uuid, {k: v for k, v in used.items() if v}, **counts
        )

    def _options(self):
        one, some, maybe = self._one, self._some, self._maybe
        filters = [*ALWAYS, *some(PLAIN_FILTERS, 0.33)]
        chosen = {
            "enabled_filters": list(dict.fromkeys(filters)),
            "max_instances_per_host": one(3, 6, 50),
            "max_io_ops_per_host": one(2, 8, 10),
            "isolated_hosts": some((host.name for host in self.hosts.values()), 0.25),
            "isolated_images": some(IMAGES, 0.12),
            "restrict_isolated_hosts_to_isolated_images": maybe(0.5),
            "host_subset_size": one(1, 1, 1, 1, 3),
        }
        if maybe(0.1):
            chosen["image_properties_default_architecture"] = "x86_64"
        if maybe(0.2):
            chosen["aggregate_image_properties_isolation_namespace"] = "os"
            chosen["aggregate_image_properties_isolation_separator"] = one("_", ".")
        if maybe(0.3):
            chosen["weight_classes"] = [kind.__name__ for kind in some(WEIGHERS, 0.5)]
        for kind in some(WEIGHERS, 0.3):
            signed = not kind.option.startswith(("pci", "soft"))
            chosen[kind.option] = one(0.0, 0.5, 2.0, 10.0) * (one(1, -1) if signed else 1)
        metrics = {"weight_multiplier": chosen.pop("metrics_weight_multiplier", 1.0)}
        # With "required", Nova would fail the whole request.
        metrics |= {"required": False, "weight_of_unavailable": one(-10000.0, 50.0)}
        if maybe(0.3):
            metrics["weight_setting"] = [f"{n}={one(-1, 0, 0.5, 2)}" for n in some(METRICS, 0.7)]
        if maybe(0.3):
            chosen["image_props_weight_setting"] = ["os_type=3", "hw_disk_bus=-0.5"]
        return {
            "metrics": metrics,
            "filter_scheduler": chosen,
            "scheduler": {name: maybe(0.14) for name in PREFILTERS},
            "pci": {"alias": ALIASES},
        }

    def _request(self):
        one, some, maybe = self._one, self._some, self._maybe
        flavor = {
            "name": one("small", "large"),
            "vcpus": one(1, 2, 2, 2, 6),
            "swap": one(0, 0, 1500),
        }
        flavor |= {
            "memory_mb": one(512, 2048, 8000),
            "root_gb": one(0, 10, 50),
            "ephemeral_gb": one(0, 5),
        }
        specs, properties = {}, {}
        for each in some(EXTRA_SPECS, 0.022):
            specs |= each
        for each in some(IMAGE_PROPERTIES, 0.035):
            properties |= each
        if self.options["filter_scheduler"].get("image_props_weight_multiplier"):
            properties |= one(*LOOKS)
        if "hw:mem_encryption" in specs and maybe(0.8):
            properties |= {"hw_firmware_type": "uefi", "hw_firmware_stateless": True}
        specs |= [one(*CAPABILITIES)] if maybe(0.3) else []
        if maybe(0.15):
            names = self._chance.sample([alias["name"] for alias in ALIASES], one(1, 1, 2))
            specs["pci_passthrough:alias"] = ", ".join(f"{name}:{one(1, 2, 3)}" for name in names)
        if self._is_nested and maybe(0.7):
            specs |= {"resources1:VGPU": "1", "resources_b:VGPU": one("1", "2")}
            specs |= {"group_policy": one("none", "isolate")}
            specs |= {"trait1:CUSTOM_FAST": one("required", "forbidden")} if maybe(0.4) else {}
        image = {"id": one(*IMAGES), "disk_format": one("qcow2", "raw", "unheard-of")}
        request = Request(self._uuid(), one(*PROJECTS), flavor, specs, image, properties)
        request.as_nova = maybe(0.5)
        request.fields["is_bfv"] = maybe(0.2)
        request.fields["availability_zone"] = one("east", "west") if maybe(0.15) else None
        request.hints |= one(*HINTS) if maybe(0.3) else {}
        self._add_neighbours(request)
        self._add_targets(request)
        return request

    def _add_neighbours(self, request):
        for hint in self._some(("same_host", "different_host"), 0.08):
            request.hints[hint] = [*self._some(self.servers, 0.2), self._uuid()]
        if self._maybe(0.3):
            request.group = {
                "uuid": self._uuid(),
                "policy": self._one(*POLICIES),
                "members": self._some(self.servers, self._one(0, 0.1, 0.4)),
                "max_server_per_host": self._one(None, 2),
            }

    def _add_targets(self, request):
        hosts = list(self.hosts.values())
        host = self._one(*hosts)
        if self._maybe(0.08):
            request.fields["ignore_hosts"] = [each.name.upper() for each in self._some(hosts, 0.3)]
        if len(self._cells) > 1 and self._maybe(0.7):
            request.destination = {
                "cell": host.cell_uuid,
                "allow_cross_cell_move": self._maybe(0.6),
            }
        elif self._maybe(0.03):
            request.destination = {"host": host.name, "node": f"{host.name}-node"}
        elif self._maybe(0.04):
            *_, first, second, third = self.aggregates
            request.destination = {
                "aggregates": [f"{first},{second}"],
                "forbidden_aggregates": {third},
            }
        elif self._maybe(0.06) and not (
            request.group or "pci_passthrough:alias" in request.extra_specs
        ):
            forced = ("force_hosts", [host.name]), ("force_nodes", [f"{host.name}-node"])
            request.fields |= [self._one(*forced)]

"""Stock Nova's prefilters, request translation, filters and weighers, run on one case."""

import contextlib
import datetime
import json
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import nova.conf
from nova import config, context, exception, objects

objects.register_all()  # Nova's other modules look objects up as they are imported

from nova.db.api import api as api_db  # noqa: E402
from nova.db.api import models  # noqa: E402
from nova.network import neutron  # noqa: E402
from nova.pci import request as pci_request  # noqa: E402
from nova.scheduler import filters, host_manager, request_filter, utils, weights  # noqa: E402
from nova.virt import hardware  # noqa: E402

from .stock_placement import Placement, refill  # noqa: E402

CONF = nova.conf.CONF


@dataclass
class Verdict:
    weights: dict = field(default_factory=dict)  # of the acceptable nodes, by UUID
    offers: dict = field(default_factory=dict)  # the allocations that passed the filters, by node
    filtered_by: set = field(default_factory=set)  # the filters that removed a host
    weighed_by: set = field(default_factory=set)  # the weighers that told two hosts apart
    is_invalid: bool = False


class Nova:
    def __init__(self):
        config.parse_args(["nova"], default_config_files=[], configure_db=False, init_rpc=False)
        CONF.set_override("connection", "sqlite://", group="api_database")
        CONF.set_override("service_down_time", 3600)
        api_db.configure(CONF)
        models.BASE.metadata.create_all(api_db.get_engine())
        self._context = context.RequestContext(is_admin=True)
        self._placement = Placement()
        self._filters = {kind.__name__: kind for kind in filters.all_filters()}
        self._weighers = {kind.__name__: kind for kind in weights.all_weighers()}
        # Its constructor would read the cells' databases. What is used here needs none.
        self._manager = host_manager.HostManager.__new__(host_manager.HostManager)
        self._manager.filter_handler = filters.HostFilterHandler()
        self._manager.weight_handler = weights.HostWeightHandler()
        self._manager.get_compute_nodes_by_host_or_node = self._nodes_named
        self._overridden = []

    def load(self, case):
        self._case = case
        self._configure(case.options)
        self._placement.load(case)
        numbered = list(enumerate(case.aggregates.values(), 1))
        rows = {
            models.Aggregate: [{"id": n, "uuid": a.uuid, "name": a.name} for n, a in numbered],
            models.AggregateMetadata: [
                {"aggregate_id": n, "key": key, "value": value}
                for n, a in numbered
                for key, value in a.metadata.items()
            ],
        }
        refill(api_db.get_engine(), rows)
        self._aggregates = {a.uuid: objects.Aggregate(metadata=a.metadata) for _, a in numbered}
        nodes = (n for n in case.providers.values() if n.host_uuid and not n.parent_uuid)
        self._states = {node.uuid: self._state_of(node) for node in nodes}

    def spec(self, as_nova=True):
        request = self._case.request
        flavor = objects.Flavor(**request.flavor, extra_specs=request.extra_specs)
        properties = objects.ImageMetaProps(**request.properties)
        fields = dict.fromkeys(("force_hosts", "force_nodes", "ignore_hosts", "numa_topology"))
        image = objects.ImageMeta(name="image", **request.image, properties=properties)
        if as_nova and self._case.is_numa:
            fields["numa_topology"] = hardware.numa_get_constraints(flavor, image)
        spec = objects.RequestSpec(
            instance_uuid=request.uuid,
            project_id=request.project_id,
            num_instances=1,
            flavor=flavor,
            image=image,
            pci_requests=self._devices(flavor, image) if as_nova else None,
            scheduler_hints=request.hints,
            instance_group=self._group(**request.group) if request.group else None,
            requested_destination=_destination(request.destination),
            requested_networks=objects.NetworkRequestList(
                objects=[objects.NetworkRequest(**each) for each in request.networks]
            ),
            requested_resources=[],
            **fields | request.fields,
        )
        if as_nova:
            spec.generate_request_groups_from_pci_requests()
        return spec

    def _devices(self, flavor, image):
        policy = hardware.get_pci_numa_policy_constraint(flavor, image)
        devices = pci_request.get_pci_requests_from_flavor(flavor, policy)
        devices.requests += [objects.InstancePCIRequest(**p) for p in self._case.request.ports]
        for number, request in enumerate(devices.requests):
            request.request_id = f"{number:08}{self._case.request.uuid[8:]}"
        return devices

    @contextlib.contextmanager
    def _surroundings(self):
        """Stand in for what the rules would ask of Nova's cells, of Neutron and of Placement."""
        case = self._case
        placement = SimpleNamespace(
            _get_provider_aggregates=lambda _, uuid: case.providers.get(uuid)
        )
        with contextlib.ExitStack() as stack:
            for owner, name, stand_in in (
                (objects.service, "get_minimum_version_all_cells", _newest),
                (objects.CellMapping, "get_by_uuid", lambda *_: None),
                (objects.InstanceList, "fill_metadata", lambda _: None),
                (context, "target_cell", lambda own, _: contextlib.nullcontext(own)),
                (neutron, "get_client", lambda *_, **__: case.neutron),
                (request_filter.report, "report_client_singleton", lambda: placement),
            ):
                stack.enter_context(mock.patch.object(owner, name, stand_in))
            yield

    def judge(self, spec, blame=True):
        """Take the steps of Nova's scheduler manager, up to its choice among the weighed hosts."""
        with self._surroundings():
            return self._judge(spec, blame)

    def _judge(self, spec, blame):
        try:
            request_filter.process_reqspec(self._context, spec)
            wanted = utils.resources_from_request_spec(self._context, spec, self._manager)
        except exception.RequestFilterFailed:
            return Verdict()
        except (exception.Invalid, exception.FlavorImageConflict):
            return Verdict(is_invalid=True)
        verdict, offered = Verdict(), self._placement.candidates(wanted.to_querystring())
        if wanted.cpu_pinning_requested and not CONF.workarounds.disable_fallback_pcpu_query:
            wanted = utils.resources_from_request_spec(self._context, spec, self._manager, False)
            for uuid, offers in self._placement.candidates(wanted.to_querystring()).items():
                offered.setdefault(uuid, []).extend(offers)
        states = [self._states[uuid] for uuid in offered if self._in_cell(spec, uuid)]
        for state in states:
            state.allocation_candidates = offered[state.uuid]
        passing = list(self._manager.get_filtered_hosts(states, spec) or ())
        for state in passing:
            verdict.offers[state.uuid] = [c["allocations"] for c in state.allocation_candidates]
        weighed = self._manager.get_weighed_hosts(passing, spec)
        verdict.weights = {each.obj.uuid: each.weight for each in weighed}

        if blame and not (spec.force_hosts or spec.force_nodes):
            removed = [state for state in states if state not in passing]
            for state in removed:
                state.allocation_candidates = offered[state.uuid]
                failed = [
                    f for f in self._manager.enabled_filters if not f.host_passes(state, spec)
                ]
                verdict.filtered_by.update([type(failed[0]).__name__] if len(failed) == 1 else [])
        for weigher in self._manager.weighers:
            counted = [each for each in weighed if weigher.weight_multiplier(each.obj)]
            if len(set(weigher.weigh_objects(counted, spec))) > 1:
                verdict.weighed_by.add(type(weigher).__name__)
        return verdict

    def state(self, node_uuid):
        return self._states[node_uuid]

    def consume(self, pick, sibling_uuid):
        """Account for an earlier server of the same batch, as Nova does between two picks."""
        case, node_uuid, spec = self._case, pick.root_uuid, self.spec()
        self._placement.claim(pick.allocations)
        for group in spec.requested_resources:
            group.provider_uuids = list(pick.mappings[group.requester_id])
        self._states[node_uuid].consume_from_request(spec)
        self._states[node_uuid].instances[sibling_uuid] = _instance(sibling_uuid, {})
        case.servers[sibling_uuid] = case.hosts[case.providers[node_uuid].host_uuid]
        if case.request.group:
            case.request.group["members"].append(sibling_uuid)

    def _configure(self, options):
        for name, section in self._overridden:
            CONF.clear_override(name, group=section)
        self._overridden = []
        chosen = options["filter_scheduler"]
        given = options | {"pci": {"alias": list(map(json.dumps, options["pci"]["alias"]))}}
        for section, values in given.items():
            for name, value in values.items():
                CONF.set_override(name, value, group=section)
                self._overridden.append((name, section))
        pci_request.get_alias_from_config.cache_clear()
        # Some read their options as they are made.
        self._manager.enabled_filters = [self._filters[n]() for n in chosen["enabled_filters"]]
        names = chosen.get("weight_classes", self._weighers)
        self._manager.weighers = [self._weighers[name]() for name in names]

    def _state_of(self, node):
        case = self._case
        host, usage = case.hosts[node.host_uuid], case.usages[node.uuid]
        cpu, ram, disk = (node.inventories[name] for name in ("VCPU", "MEMORY_MB", "DISK_GB"))
        # A compute node counts what is reserved as used.
        taken = {n: i.reserved + usage.used.get(n, 0) for n, i in node.inventories.items()}
        pools = [
            objects.PciDevicePool.from_dict(
                dict(pool.attributes)
                | {
                    "count": node.inventories[pool.resource_class].total
                    - taken[pool.resource_class]
                }
            )
            for pool in host.hypervisor.pci_pools
        ]
        pools = (
            objects.pci_device_pool.from_pci_stats(case.pci_stats.get(node.uuid)).objects or pools
        )
        columns = case.columns(node.uuid)
        compute = objects.ComputeNode(
            uuid=node.uuid,
            hypervisor_hostname=node.name,
            hypervisor_type=host.hypervisor.type,
            hypervisor_version=host.hypervisor.version,
            supported_hv_specs=list(
                map(objects.HVSpec.from_list, host.hypervisor.supported_instances)
            ),
            cpu_info=host.hypervisor.cpu_info,
            pci_device_pools=objects.PciDevicePoolList(objects=pools),
            vcpus=cpu.total,
            vcpus_used=taken["VCPU"] + taken.get("PCPU", 0),
            numa_topology=case.topologies.get(node.uuid),
            cpu_allocation_ratio=cpu.allocation_ratio,
            memory_mb=ram.total,
            free_ram_mb=ram.total - taken["MEMORY_MB"],
            ram_allocation_ratio=ram.allocation_ratio,
            local_gb=disk.total,
            local_gb_used=taken["DISK_GB"],
            free_disk_gb=disk.total - taken["DISK_GB"],
            disk_allocation_ratio=disk.allocation_ratio,
            host_ip=columns["host_ip"],
            metrics=columns["metrics"],
            stats=json.loads(columns["stats"])
            | {
                "num_instances": usage.consumers,
                "io_workload": usage.io_ops,
                "failed_builds": usage.failed_builds,
            },
            **dict.fromkeys(("disk_available_least", "updated_at")),
        )
        now = datetime.datetime.now(datetime.UTC)
        service = {
            "host": host.name,
            "binary": "nova-compute",
            "disabled": host.disabled,
            "forced_down": host.forced_down,
            "last_seen_up": now - datetime.timedelta(days=host.uuid in case.silent),
        }
        state = host_manager.HostState(host.name, node.name, host.cell_uuid)
        servers = {
            uuid: _instance(uuid, case.images.get(uuid, {}))
            for uuid, place in case.servers.items()
            if place is host
        }
        state.update(
            compute, service, [self._aggregates[uuid] for uuid in host.aggregates], servers
        )
        if "hw_maxphysaddr_bits" in case.request.properties:
            state.cpu_info = json.loads(state.cpu_info)  # ImagePropertiesFilter fails on the text
        return state

    def _group(self, uuid, policy, members, max_server_per_host):
        rules = {"max_server_per_host": str(max_server_per_host)} if max_server_per_host else {}
        return objects.InstanceGroup(
            uuid=uuid,
            policy=policy,
            policies=[policy],
            members=members,
            hosts=sorted({self._case.servers[member].name for member in members}),
            _rules=rules,
        )

    def _in_cell(self, spec, node_uuid):
        """Nova reads hosts only from the requested cell's database."""
        wanted = spec.requested_destination
        if not wanted or "cell" not in wanted or wanted.allow_cross_cell_move:
            return True
        return self._states[node_uuid].cell_uuid == wanted.cell.uuid

    def _nodes_named(self, _context, host, node, cell=None):
        return [
            objects.ComputeNode(
                uuid=state.uuid, host=state.host, hypervisor_hostname=state.nodename
            )
            for state in self._states.values()
            if host in (None, state.host) and node in (None, state.nodename)
        ]


def _instance(uuid, properties):
    metadata = {f"image_{name}": str(value) for name, value in properties.items()}
    return objects.Instance(uuid=uuid, image_ref="", system_metadata=metadata)


def _newest(*_):
    return objects.service.SERVICE_VERSION


def _destination(fields):
    if fields is None:
        return None
    cell = {"cell": objects.CellMapping(uuid=fields["cell"])} if "cell" in fields else {}
    return objects.Destination(**fields | cell)

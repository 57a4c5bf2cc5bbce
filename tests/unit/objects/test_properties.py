"""Seeded properties over objects that are generated from the classes' own annotations."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints
from uuid import UUID

import pytest
from kilonova.objects import (
    NovaObject,
    ObjectTooNew,
    RequestSpec,
    SchedulerLimits,
    Selection,
    backport,
    load,
    read_spec,
    selection_primitive,
    versions_for,
)
from kilonova.objects.base import CHANGES, DATA, NAME, VERSION
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.fields import Amount, Uuid
from kilonova.objects.legacy import spec_from_legacy, spec_to_legacy
from kilonova.objects.spec_view import (
    POLICIES,
    DestinationView,
    FlavorView,
    GroupView,
    ImageView,
    LimitsView,
    NetworkRequestView,
    NetworksView,
    NumaCellView,
    NumaView,
    PciRequestView,
    RequestGroupView,
    SpecView,
)
from oslo_versionedobjects.base import VersionedObject

ALWAYS_SET = {"flavor", "vcpus", "memory_mb", "count", "cpuset", "memory"}
JUNK = [None, True, -1, 2**70, 1.5, float("nan"), "", "x", "\0", [], [[]], [None], {}, {"a": {}}]
HINTS = {
    cls: get_type_hints(cls, include_extras=True)
    for cls in map(NovaObject.registry.get, versions_for("RequestSpec"))
}


def generate(annotation, rng):
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return None if rng.random() < 0.2 else generate(args[args[0] is NoneType], rng)
    if origin is Literal:
        return rng.choice(args)
    if origin in (list, set):
        return origin(generate(args[0], rng) for _ in range(rng.randrange(3)))
    if origin is dict:
        return {generate(str, rng): generate(args[1], rng) for _ in range(rng.randrange(3))}
    if annotation in HINTS:
        share = min(0.8, 15 / len(annotation.fields))
        names = [n for n in annotation.fields if n in ALWAYS_SET or rng.random() < share]
        return annotation(**{name: generate(HINTS[annotation][name], rng) for name in names})
    return {
        str: rng.choice(["a", "b", "a,b", "Größe", "7"]),
        bool: rng.random() < 0.5,
        float: rng.randrange(64) / 4,
        int: rng.randrange(99),
        Amount: rng.randrange(1, 2**31),
        Uuid: str(UUID(int=rng.getrandbits(128))),
        datetime: datetime.fromtimestamp(rng.randrange(2**31), UTC),
    }[annotation]


def specs(count):
    for seed in range(count):
        rng = random.Random(seed)
        spec = generate(RequestSpec, rng)
        if group := spec.instance_group:
            group.policy = rng.choice([None, *POLICIES])
            group.policies = [group.policy or rng.choice(POLICIES)]
            group._rules = rng.choice([{}, {}, {"max_server_per_host": "3"}])
        yield spec


def wire(value):
    return json.loads(json.dumps(value))


def frozen(value):
    if isinstance(value, dict):
        return tuple(sorted(value.items()))
    if isinstance(value, set):
        return tuple(sorted(value))
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def numa_view_of(spec):
    topology, networks = spec.numa_topology, spec.set_fields().get("network_metadata")
    cells = tuple(
        NumaCellView(
            cell.memory,
            len(cell.cpuset),
            len(getattr(cell, "pcpuset", ())),
            cell.pagesize,
            cell.cpu_policy,
            cell.cpu_thread_policy,
        )
        for cell in getattr(topology, "cells", ())
    )
    if networks is not None:
        physnets = frozenset(getattr(networks, "physnets", ()))
        networks = NetworksView(physnets, getattr(networks, "tunneled", False))
    return (
        NumaView(cells, topology.emulator_threads_policy == "isolate", networks) if cells else None
    )


def view_of(spec):
    """Build the view from the objects' attributes, sharing no code with read_spec."""
    flavor, image, group = spec.flavor, spec.image, spec.instance_group
    target, params = spec.requested_destination, spec.request_level_params
    limits = spec.limits or SchedulerLimits()
    nodes = spec.retry.hosts.objects if spec.retry and "hosts" in spec.retry else []
    sizes = (flavor.vcpus, flavor.memory_mb, flavor.root_gb, flavor.ephemeral_gb, flavor.swap)
    if image:
        properties = frozen({k: frozen(v) for k, v in image.properties.set_fields().items()})
        image = ImageView(getattr(image, "disk_format", None), properties)
    if target:
        target = DestinationView(
            getattr(target, "host", None),
            target.node,
            getattr(target.cell, "uuid", None),
            target.allow_cross_cell_move,
            tuple(frozenset(any_of.split(",")) for any_of in target.aggregates or ()),
            frozenset(target.forbidden_aggregates or ()),
        )
    if group:
        group = GroupView(
            getattr(group, "uuid", None),
            group.policy or group.policies[0],
            group.max_server_per_host,
            tuple(group.members or ()),
            tuple(group.hosts or ()),
        )
    return SpecView(
        version=tuple(map(int, spec.VERSION.split("."))),
        instance_uuid=getattr(spec, "instance_uuid", None),
        num_instances=spec.num_instances,
        project_id=spec.project_id,
        user_id=spec.user_id,
        availability_zone=spec.availability_zone,
        is_bfv=spec.is_bfv,
        flavor=FlavorView(flavor.name, *sizes, frozen(flavor.extra_specs)),
        image=image,
        image_id=getattr(spec.image, "id", None),
        force_hosts=tuple(spec.force_hosts or ()),
        force_nodes=tuple(spec.force_nodes or ()),
        ignore_hosts=tuple(spec.ignore_hosts or ()),
        tried=tuple((node.host, node.hypervisor_hostname) for node in nodes),
        destination=target,
        group=group,
        hints={name: tuple(hint) for name, hint in (spec.scheduler_hints or {}).items()},
        networks=tuple(
            NetworkRequestView(n.port_id, n.network_id)
            for n in (spec.requested_networks.objects if spec.requested_networks else ())
        ),
        pci_requests=tuple(
            PciRequestView(
                r.count, frozen(r.spec), r.alias_name, r.numa_policy, r.requester_id, r.request_id
            )
            for r in (spec.pci_requests.requests if spec.pci_requests else ())
        ),
        limits=LimitsView(limits.vcpu, limits.memory_mb, limits.disk_gb),
        numa=numa_view_of(spec),
        requested_resources=tuple(
            RequestGroupView(
                g.requester_id,
                g.use_same_provider,
                frozen(g.resources),
                frozenset(g.required_traits),
                frozenset(g.forbidden_traits),
                tuple(map(frozenset, g.aggregates)),
                frozenset(g.forbidden_aggregates),
                g.in_tree,
            )
            for g in spec.requested_resources or ()
        ),
        root_required=frozenset(params.root_required),
        root_forbidden=frozenset(params.root_forbidden),
        same_subtree=frozen(params.same_subtree),
    )


def slots(value):
    """Yield (container, key) for every place in a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def damaged(value, rng):
    value = wire(value)
    container, key = rng.choice(list(slots(value)))
    if isinstance(container, dict) and rng.random() < 0.2:
        del container[key]
    else:
        container[key] = rng.choice(JUNK)
    return value


def sayable(spec):
    spec.is_bfv, spec.requested_resources = False, None
    for name in ("request_level_params", "network_metadata"):
        if name in spec:
            delattr(spec, name)
    if spec.instance_group:
        spec.instance_group._rules = {}
    if spec.image and "hw_numa_cpus" in spec.image.properties:
        spec.image.properties.hw_numa_cpus.append({1, 2})
    return spec


def test_an_object_survives_the_wire():
    for spec in specs(60):
        assert load(wire(spec.obj_to_primitive()), RequestSpec) == spec


def test_serialising_agrees_with_oslo():
    for spec in specs(30):
        loaded = load(wire(spec.obj_to_primitive()))
        loaded.obj_reset_changes(recursive=True)
        loaded.flavor.vcpus = 3
        ours, theirs = loaded.obj_to_primitive(), VersionedObject.obj_to_primitive(loaded)
        assert sorted(ours.pop(CHANGES)) == sorted(theirs.pop(CHANGES))
        assert ours == theirs


@pytest.mark.parametrize("minor", range(16))
def test_the_view_equals_the_objects_at_every_version(minor):
    compared = 0
    for spec in specs(100 if minor == 15 else 15):
        try:
            primitive = wire(spec.obj_to_primitive(f"1.{minor}"))
        except InvalidRequest:
            continue
        view = read_spec(primitive)
        assert view == view_of(load(primitive))
        assert view.version == (1, minor)
        assert hash((view.flavor, view.image, view.pci_requests, view.requested_resources))
        compared += 1
    assert compared >= 5


def test_a_newer_version_is_noticed_at_any_depth():
    seen = set()
    for spec in specs(25):
        primitive = wire(spec.obj_to_primitive())
        for nested, key in slots(primitive):
            if key == VERSION and nested[NAME] not in seen:
                seen.add(nested[NAME])
                ours, nested[key] = nested[key], "1.99"
                for read in (load, read_spec):
                    with pytest.raises(ObjectTooNew, match=f"{nested[NAME]} 1.99"):
                        read(primitive)
                nested[key] = ours
    assert seen == set(versions_for("RequestSpec"))


def test_a_backport_reaches_every_class_in_the_tree():
    oldest = dict.fromkeys(versions_for("RequestSpec"), "1.0") | {"RequestSpec": "1.15"}
    del oldest["ImageMeta"], oldest["ImageMetaProps"]
    for spec in specs(20):
        primitive = wire(spec.obj_to_primitive())
        for nested, key in slots(primitive):
            if key in ("cpu_policy", "numa_policy"):
                nested[key] = None
        for nested, key in slots(backport(primitive, oldest)):
            if key == NAME and oldest.get(nested[NAME]) == "1.0":
                since = NovaObject.registry[nested[NAME]].since
                assert nested[VERSION] == "1.0"
                assert {since[name] for name in nested[DATA]} <= {(1, 0)}


def test_a_damaged_primitive_is_read_or_refused_by_name():
    rng, refused = random.Random(0), 0
    for spec in specs(25):
        whole = spec.obj_to_primitive()
        for _ in range(20):
            primitive = damaged(whole, rng)
            try:
                view = read_spec(primitive)
            except InvalidRequest as error:
                assert str(error).startswith("RequestSpec")
                refused += 1
            else:
                assert view.flavor == view_of_flavor(load(primitive).flavor)
    assert 100 < refused < 500


def view_of_flavor(flavor):
    return view_of(RequestSpec(flavor=flavor)).flavor


def test_the_legacy_round_trip_keeps_all_that_it_can_say():
    def comparable(spec):
        view = read_spec(spec.obj_to_primitive())
        # Glance has no spelling for an empty list, or for a trait that is required twice.
        properties = {
            name: set(value) if name == "traits_required" else value
            for name, value in (view.image.properties if view.image else ())
            if value != ()
        }
        image = view.image and replace(view.image, properties=properties)
        return replace(view, image=image, networks=())  # the dicts have no networks

    for spec in map(sayable, specs(100)):
        back = spec_from_legacy(*wire(spec_to_legacy(spec)))
        assert comparable(back) == comparable(spec)
        for name in ("flavor", "numa_topology", "pci_requests", "requested_destination"):
            assert getattr(back, name) == getattr(spec, name)
        assert back.limits.numa_topology == (spec.limits and spec.limits.numa_topology)


def test_damaged_legacy_dicts_are_read_or_refused_by_name():
    def flattened(value):
        if isinstance(value, dict):
            return {key: flattened(item) for key, item in value.get(DATA, value).items()}
        return [flattened(item) for item in value] if isinstance(value, list) else value

    rng, refused = random.Random(0), 0
    for spec in map(sayable, specs(20)):
        nested = wire(spec_to_legacy(spec))
        for form in (nested, flattened(nested)):
            assert spec_from_legacy(*form).flavor == spec.flavor
            for _ in range(12):
                try:
                    read_spec(spec_from_legacy(*damaged(form, rng)).obj_to_primitive())
                except InvalidRequest:
                    refused += 1
    assert 50 < refused < 480


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_selection_primitive_equals_the_object(version):
    rng = random.Random(0)
    for _ in range(30):
        values = {
            "compute_node_uuid": generate(Uuid, rng),
            "cell_uuid": generate(Uuid, rng),
            "service_host": generate(str, rng),
            "nodename": generate(str, rng),
            "availability_zone": generate(str | None, rng),
            "allocation_request": generate(str, rng),
        }
        limits = {n: generate(Amount | None, rng) for n in ("vcpu", "memory_mb", "disk_gb")}
        selection = Selection(
            limits=SchedulerLimits(numa_topology=None, **limits),
            allocation_request_version="1.36",
            **values,
        )
        selection.obj_reset_changes(recursive=True)
        written = selection_primitive(limits=LimitsView(**limits), version=version, **values)
        assert written == selection.obj_to_primitive(version)

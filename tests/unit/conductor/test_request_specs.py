"""The RequestSpecs that builds and moves send, loaded as a scheduler would load them."""

from dataclasses import replace

from kilonova.conductor.request_specs import (
    keeping_sharing_providers,
    spec_for_build,
    spec_for_move,
)
from kilonova.objects import InstanceGroup, RequestSpec, SerializedSpec, load
from kilonova.objects.messages.servers import MoveKind
from kilonova.providers import Provider

from .cloud import spec_json


def loaded(spec):
    return load(spec.primitive, RequestSpec)


def test_build_sends_its_count_and_forced_hosts(cloud):
    (due,) = cloud.build()
    forced = replace(due, operation=replace(due.operation, forced_hosts=("b",)))
    spec = loaded(spec_for_build([forced] * 3))
    assert (spec.num_instances, spec.force_hosts, spec.retry) == (3, ["b"], None)


def test_retry_names_the_hosts_that_failed(cloud):
    spec = spec_for_build(cloud.fail(cloud.assign(cloud.build(), "a")))
    assert (loaded(spec).retry.num_attempts, spec.view().tried) == (2, (("a", "node-a"),))


def test_resize_sends_the_new_flavor_and_avoids_the_source(booted):
    (due,) = booted.move(MoveKind.RESIZE, "b")
    spec = loaded(spec_for_move(due, due.migration, unable=["c"]))
    assert (spec.flavor.vcpus, spec.ignore_hosts) == (4, ["c", "a"])
    assert spec.requested_destination.host == "b"
    assert loaded(spec_for_move(due, replace(due.migration, may_stay=True))).ignore_hosts == []


def test_move_forgets_the_hosts_that_its_group_once_had(booted):
    (due,) = booted.move(MoveKind.LIVE)
    stored = spec_json(2, instance_group=InstanceGroup(policy="affinity", hosts=["a"]))
    due = replace(due, server=replace(due.server, request_spec=stored))
    group = loaded(spec_for_move(due, due.migration)).instance_group
    assert (group.policy, group.hosts) == ("affinity", [])


def test_kept_sharing_provider_is_asked_for_by_aggregate_alone():
    traits = {"trait:STORAGE_DISK_SSD": "required", "trait:HW_CPU_X86_AVX2": "required"}
    whole = SerializedSpec.from_json(spec_json(2, traits))
    nfs = Provider(
        "nfs", "nfs", "nfs", traits=frozenset({"STORAGE_DISK_SSD"}), aggregates=frozenset("yx")
    )
    spec = loaded(keeping_sharing_providers(whole, {"DISK_GB": nfs}))
    expected = {"trait:HW_CPU_X86_AVX2": "required", "resources:DISK_GB": "0"}
    assert (spec.flavor.extra_specs, spec.requested_destination.aggregates) == (expected, ["x,y"])
    assert whole.extra_specs == traits

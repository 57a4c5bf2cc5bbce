import json

import pytest
from kilonova.objects import (
    Flavor,
    InstanceGroup,
    InstancePCIRequest,
    InstancePCIRequests,
    RequestGroup,
    RequestLevelParams,
    RequestSpec,
    read_spec,
)
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.legacy import (
    destination_dict,
    selection_from_legacy,
    spec_from_legacy,
    spec_to_legacy,
)
from kilonova.objects.spec_view import GroupView, LimitsView, PciRequestView

SIZE = {"vcpus": 2, "memory_mb": 512}
DEVICE = {"count": 2, "spec": [{"vendor_id": "8086"}], "alias_name": "nic"}


def read(request=(), **filters):
    spec = spec_from_legacy({"instance_type": SIZE, **dict(request)}, filters)
    return read_spec(spec.obj_to_primitive())


@pytest.mark.parametrize(
    "requests",
    [
        {"requests": [DEVICE]},
        [DEVICE],
        json.dumps([DEVICE]),
        InstancePCIRequests(requests=[InstancePCIRequest(**DEVICE)]).obj_to_primitive(),
    ],
)
def test_pci_requests_are_read_in_every_form(requests):
    view = read({"instance_properties": {"pci_requests": requests}})
    assert view.pci_requests == (PciRequestView(2, ((("vendor_id", "8086"),),), "nic", None, None),)


@pytest.mark.parametrize(
    ("request_spec", "filters"),
    [
        ({"instance_type": SIZE, "instance_properties": {"flavor": SIZE | {"vcpus": 1}}}, {}),
        ({"instance_type": Flavor(**SIZE).obj_to_primitive("1.1")}, {}),
        ({"instance_type": {}}, {"instance_type": Flavor(**SIZE).obj_to_primitive()}),
        ({"instance_properties": {"flavor": SIZE}}, None),
        ({"instance_properties": SIZE}, None),
        ({"instance_type": {"vcpus": "2", "memory_mb": 512.0, "swap": None}}, {}),
    ],
)
def test_the_flavor_is_found_wherever_it_was_put(request_spec, filters):
    flavor = spec_from_legacy(request_spec, filters).flavor
    assert (flavor.vcpus, flavor.memory_mb, flavor.swap) == (2, 512, 0)


def test_a_kilo_group_has_neither_members_nor_a_uuid():
    view = read(group_updated=True, group_hosts=["h"], group_policies=["legacy", "anti-affinity"])
    assert view.group == GroupView(None, "anti-affinity", 1, (), ("h",))


def test_hints_retries_and_limits_are_translated():
    view = read(
        scheduler_hints={"group": "g", "same_host": ["a", "b"]},
        retry={"num_attempts": 2, "hosts": [["h", "n"]], "exc": ["a traceback"]},
        limits={"memory_mb": 1537.5, "vcpu": 16.0},
        force_hosts=["f"],
    )
    assert view.hints == {"group": ("g",), "same_host": ("a", "b")}
    assert (view.tried, view.force_hosts) == ((("h", "n"),), ("f",))
    assert view.limits == LimitsView(vcpu=16, memory_mb=1537)


def test_a_flattened_numa_topology_is_not_lost():
    topology = {"cells": [{"id": 0, "cpuset": [0, 1], "memory": 512, "pagesize": -1}]}
    assert read({"instance_properties": {"numa_topology": topology}}).numa.cells[0].pagesize == -1


@pytest.mark.parametrize(
    ("request_spec", "filters", "message"),
    [
        ({"instance_type": None}, {}, "instance_type.vcpus: is not set"),
        ({"instance_type": SIZE | {"vcpus": 1.5}}, {}, "instance_type.vcpus: .* not 1.5"),
        ({"instance_type": SIZE | {"root_gb": -1}}, {}, "instance_type.root_gb: .* not -1"),
        ({"num_instances": True}, {}, "num_instances"),
        ({"instance_properties": []}, {}, "instance_properties: expected a dict"),
        ({}, {"retry": {"hosts": ["h"]}}, r"retry.hosts: expected \[host, node\] pairs"),
    ],
)
def test_a_bad_dict_is_named(request_spec, filters, message):
    with pytest.raises(InvalidRequest, match=message):
        read(request_spec, **filters)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("is_bfv", True),
        ("requested_resources", [RequestGroup(resources={"CUSTOM_X": 1})]),
        ("request_level_params", RequestLevelParams(root_required={"CUSTOM_X"})),
        ("instance_group", InstanceGroup(policy="anti-affinity", max_server_per_host=2)),
    ],
)
def test_a_constraint_with_no_old_form_is_an_error(name, value):
    with pytest.raises(InvalidRequest, match=f"cannot say {name}"):
        spec_to_legacy(RequestSpec(flavor=Flavor(**SIZE), **{name: value}))


def test_a_dict_reply_becomes_a_selection():
    reply = destination_dict("h", "n", LimitsView(vcpu=4))
    assert reply == {"host": "h", "nodename": "n", "limits": {"vcpu": 4}}
    selection = selection_from_legacy(reply)
    assert (selection.service_host, selection.nodename, selection.limits.vcpu) == ("h", "n", 4)
    with pytest.raises(InvalidRequest, match=r"destination\.nodename"):
        selection_from_legacy({"host": "h"})

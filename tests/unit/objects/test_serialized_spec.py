"""Editing a spec in its serialised form gives what editing the object would."""

import pytest
from kilonova.objects import Destination, Flavor, InstanceGroup, RequestSpec, SerializedSpec, load
from kilonova.objects.primitives import (
    flavor_of,
    is_primitive,
    requested_zone_of,
    with_flavor,
    without_server_group,
)


def built(vcpus=1, **options):
    return RequestSpec.for_build(
        instance_uuid="6784b47d-268b-4e3a-a854-284617f78967",
        flavor=Flavor(name="small", vcpus=vcpus, memory_mb=2048),
        project_id="p",
        user_id="u",
        **options,
    )


def stored(spec):
    return SerializedSpec.of(spec).to_json()


def test_edit_matches_the_same_edit_of_the_object_and_leaves_the_original():
    spec = built()
    original = SerializedSpec.from_json(stored(spec))
    edited = original.replace(num_instances=3, requested_destination=Destination(host="a"))
    edited = edited.with_required_aggregates(["x,y"]).with_extra_specs({"hw:numa_nodes": "1"})
    assert load(original.primitive) == spec

    spec.num_instances = 3
    spec.requested_destination = Destination(host="a", aggregates=["x,y"])
    spec.flavor.extra_specs = {"hw:numa_nodes": "1"}
    assert load(edited.primitive) == spec


def test_unknown_field_is_refused():
    with pytest.raises(TypeError, match="RequestSpec has no field force_host"):
        SerializedSpec.of(built()).replace(force_host="a")


def test_stored_spec_is_read_and_edited_as_text():
    spec = stored(built(availability_zone="east", instance_group=InstanceGroup(policy="affinity")))
    edited = without_server_group(with_flavor(spec, flavor_of(stored(built(vcpus=4)))))
    assert load(SerializedSpec.from_json(edited).primitive) == built(4, availability_zone="east")
    assert (requested_zone_of(edited), requested_zone_of(stored(built()))) == ("east", None)


def test_extra_specs_with_the_key_of_a_primitive_are_not_one():
    assert is_primitive(built().obj_to_primitive())
    assert not is_primitive({"nova_object.data": "text"})

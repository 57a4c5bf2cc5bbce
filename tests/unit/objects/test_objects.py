import pytest
from kilonova.objects import (
    Aggregate,
    AggregateList,
    CellMapping,
    Flavor,
    ImageMeta,
    ImageMetaProps,
    InstanceGroup,
    InstanceNUMACell,
    NovaObject,
    RequestSpec,
    Selection,
    backport,
    load,
    read_spec,
    versions_for,
)
from kilonova.objects.base import DATA, NAME, NAMESPACE, VERSION
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.fields import MAX_ITEMS
from oslo_versionedobjects.base import VersionedObjectRegistry

SERVER = "6784b47d-268b-4e3a-a854-284617f78967"


def small():
    return Flavor(name="small", vcpus=1, memory_mb=2048, root_gb=20)


def built(**options):
    return RequestSpec.for_build(
        instance_uuid=SERVER, flavor=small(), project_id="p", user_id="u", **options
    )


def test_a_flavor_and_a_uuid_are_a_whole_request():
    view = read_spec(RequestSpec(flavor=small(), instance_uuid=SERVER).obj_to_primitive())
    assert (view.num_instances, view.flavor.swap, view.flavor.extra_specs) == (1, 0, ())


def test_a_build_request_leaves_nothing_for_nova_to_look_up():
    group = InstanceGroup(policy="anti-affinity", max_server_per_host=2)
    spec = built(instance_group=group, scheduler_hints={"group": "g", "same_host": ("a", "b")})
    assert set(spec.fields) - set(spec.set_fields()) == {"id", "network_metadata"}
    assert {"extra_specs", "swap", "ephemeral_gb"} <= set(spec.flavor.set_fields())
    assert spec.instance_group.set_fields()["hosts"] == []
    assert spec.scheduler_hints == {"group": ["g"], "same_host": ["a", "b"]}
    assert read_spec(spec.obj_to_primitive()).group.max_per_host == 2
    assert "hosts" not in group


def test_a_misspelt_field_is_refused():
    with pytest.raises(TypeError, match="Flavor has no field ram"):
        Flavor(ram=1)


def test_defaults_are_not_shared():
    Flavor().extra_specs["a"] = "b"
    assert Flavor().extra_specs == {}


def test_our_classes_stay_out_of_the_registry_that_nova_uses():
    shared = [cls for found in VersionedObjectRegistry.obj_classes().values() for cls in found]
    assert not [cls for cls in shared if issubclass(cls, NovaObject)]


def test_another_projects_flavor_does_not_replace_ours(monkeypatch):
    monkeypatch.setitem(VersionedObjectRegistry.obj_classes(), "Flavor", [Aggregate])
    assert type(load(built().obj_to_primitive(), RequestSpec).flavor) is Flavor


@pytest.mark.parametrize("read", [load, read_spec])
@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("flavor", DATA, "vcpus"), -1, r"RequestSpec.flavor.vcpus: .* not -1"),
        (("flavor", DATA, "vcpus"), True, r"flavor.vcpus: .* not True"),
        (("flavor", DATA, "memory_mb"), 2**31, r"flavor.memory_mb: .* to 2147483647"),
        (("flavor", DATA, "swap"), "1", r"flavor.swap: .* not a str"),
        (("flavor", DATA, "extra_specs"), {"k": 1}, r"extra_specs\['k'\]: expected a string"),
        (("flavor", NAME), "Pizza", "flavor: expected a Flavor object, not 'Pizza'"),
        (("flavor", NAMESPACE), "cinder", "namespace 'cinder'"),
        (("flavor", VERSION), "one", "'one' is not an object version"),
        (("flavor",), None, "flavor: expected a Flavor object, not None"),
        (("force_hosts",), "host1", "force_hosts: expected a list"),
        (("ignore_hosts",), ["h"] * (MAX_ITEMS + 1), "ignore_hosts: .* the limit is 100000"),
        (("instance_uuid",), "\x1b[2J", r"instance_uuid: '\\x1b\[2J' is not a UUID"),
    ],
)
def test_a_bad_field_is_named(read, path, value, message):
    primitive = built().obj_to_primitive()
    container = primitive[DATA]
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = value
    with pytest.raises(InvalidRequest, match=message):
        read(primitive)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"num_instances": 0}, "num_instances: must be at least 1"),
        ({"project_id": "p" * 256}, "project_id: expected at most 255"),
        ({"user_id": "u\0"}, "user_id: .* printable"),
        ({"flavor": Flavor(vcpus=1)}, "flavor.memory_mb: is not set"),
        ({"instance_group": InstanceGroup(policy="nearby")}, "'nearby' is not one of"),
        (
            {"instance_group": InstanceGroup(policy="anti-affinity", max_server_per_host=0)},
            "max_server_per_host",
        ),
    ],
)
def test_a_request_that_cannot_be_scheduled_is_refused(values, message):
    with pytest.raises(InvalidRequest, match=message):
        read_spec(RequestSpec(**{"flavor": small()} | values).obj_to_primitive())


@pytest.mark.parametrize("primitive", [None, [], {}, {NAME: "Pizza"}, {NAME: []}])
def test_what_is_not_a_known_object_is_refused(primitive):
    with pytest.raises(InvalidRequest):
        load(primitive)


def test_an_object_of_another_class_is_refused():
    with pytest.raises(InvalidRequest, match="expected a Selection object, not 'Flavor'"):
        load(small().obj_to_primitive(), Selection)


def test_unknown_fields_and_fix_versions_are_accepted():
    primitive = built().obj_to_primitive() | {VERSION: "1.15.1"}
    primitive[DATA]["colour"] = "red"
    assert read_spec(primitive).version == (1, 15)
    assert load(primitive) == built()


def test_the_first_version_takes_its_children_back_with_it():
    spec = built(instance_group=InstanceGroup(policy="affinity", hosts=["h"]))
    data = spec.obj_to_primitive("1.0")[DATA]
    assert [data[n][VERSION] for n in ("flavor", "image", "instance_group")] == [
        "1.1",
        "1.5",
        "1.9",
    ]
    assert data["image"][DATA]["properties"][VERSION] == "1.5"
    assert data["instance_group"][DATA] == {"name": None, "members": [], "policies": ["affinity"]}


def test_a_backport_leaves_its_input_alone_and_never_upgrades():
    primitive = Selection(nodename="n", availability_zone="z").obj_to_primitive()
    old = backport(primitive, {"Selection": "1.0"})
    assert (old[VERSION], old[DATA]) == ("1.0", {"nodename": "n"})
    assert primitive[DATA]["availability_zone"] == "z"
    assert backport(old, {"Selection": "1.1"}) == old


def test_a_choice_that_the_old_version_lacks_is_an_error():
    with pytest.raises(InvalidRequest, match=r"1\.29 cannot say hw_video_model=bochs"):
        ImageMetaProps(hw_video_model="bochs").obj_to_primitive("1.29")


def test_pinned_cpus_move_to_the_cpuset_of_an_old_cell():
    cell = InstanceNUMACell(cpuset=set(), pcpuset={0, 1}, cpu_policy="dedicated")
    assert cell.obj_to_primitive("1.4")[DATA] == {"cpuset": [0, 1], "cpu_policy": "dedicated"}


def test_versions_cover_the_whole_tree():
    assert versions_for("Selection") == {
        "Selection": "1.1",
        "SchedulerLimits": "1.0",
        "NUMATopologyLimits": "1.1",
        "NetworkMetadata": "1.0",
    }


def test_aggregates_load_from_before_they_had_a_uuid():
    aggregates = AggregateList(objects=[Aggregate(uuid=SERVER, hosts=["h"])]).obj_to_primitive()
    old = load(backport(aggregates, {"Aggregate": "1.1"}), AggregateList)
    assert old.objects == [Aggregate(hosts=["h"])]


def test_a_cell_hides_its_passwords():
    assert "secret" not in repr(CellMapping(uuid=SERVER, transport_url="rabbit://u:secret@h/"))


def test_glance_properties_are_read_under_old_names_and_spellings():
    properties = {
        "architecture": "AMD64",
        "hypervisor_type": "xapi",
        "img_hv_type": "QEMU",
        "vmware_adaptertype": "paraVirtual",
        "hw_pmu": "no",
        "hw_numa_nodes": "2",
        "hw_numa_cpus.0": "0-3,^2",
        "hw_numa_mem.0": "512",
        "trait:HW_CPU_X86_AVX2": "required",
        "trait:CUSTOM_X": "forbidden",
        "favourite": "blue",
    }
    expected = ImageMetaProps(
        hw_architecture="x86_64",
        img_hv_type="qemu",
        hw_disk_bus="scsi",
        hw_scsi_model="vmpvscsi",
        hw_pmu=False,
        hw_numa_nodes=2,
        hw_numa_cpus=[{0, 1, 3}],
        hw_numa_mem=[512],
        traits_required=["HW_CPU_X86_AVX2"],
    )
    for image in ({"properties": properties}, properties):
        read = ImageMeta.from_glance({"name": "cirros", "size": None, **image})
        assert read == ImageMeta(name="cirros", properties=expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("hw_disk_bus", "tram"), ("hw_cpu_cores", "many"), ("hw_numa_cpus.0", "0-99999999999")],
)
def test_a_bad_glance_property_is_named(name, value):
    with pytest.raises(InvalidRequest, match=f"image.properties.{name.removesuffix('.0')}"):
        ImageMeta.from_glance({"properties": {name: value}})

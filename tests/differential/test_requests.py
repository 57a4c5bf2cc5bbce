"""The API refuses the extra specs, and the flavors with images, that stock Nova's API refuses."""

import random
from unittest import mock

from kilonova.api.compute.extra_spec_rules import check_extra_spec
from kilonova.api.compute.flavor_and_image import check_flavor_and_image
from kilonova.objects import Flavor, ImageMeta
from kilonova.objects.errors import InvalidRequest

from .stock_nova import exception, hardware, objects

VALUES = ["", "-1", "0", "1", "16", "1.5", "Yes", "word", "0-3,^2", "1GB", "2mb", "a:1, b:2", "a,b"]
FLAGS, COUNTS = ["true", "false"], ["1", "2", "4"]
# Each is tried as the extra spec hw:NAME, and as the image property hw_NAME.
SHARED = {
    "cpu_policy": ["shared", "dedicated", "mixed"],
    "cpu_thread_policy": ["prefer", "isolate", "require"],
    "cpu_realtime_mask": ["^0", "0-9"],
    "mem_page_size": ["small", "large", "2048"],
    "numa_nodes": ["1", "2", "3"],
    "pci_numa_affinity_policy": ["required", "socket"],
    "sound_model": ["ich6", "virtio"],
    **dict.fromkeys(("cpu_max_sockets", "cpu_sockets", "cpu_max_cores", "cpu_cores"), COUNTS),
    "serial_port_count": COUNTS,
    **dict.fromkeys(("pmu", "locked_memory", "mem_encryption"), FLAGS),
    **dict.fromkeys(("vif_multiqueue_enabled", "virtio_packed_ring"), FLAGS),
}
OF_FLAVORS = {
    "hw:cpu_realtime": FLAGS,
    "hw:cpu_dedicated_mask": ["0", "0-3"],
    "hw:emulator_threads_policy": ["share", "isolate", "word"],
    "hw:cpu_threads": ["2", "word"],
    "resources:PCPU": ["4", "5"],
    "resources:VCPU": ["4"],
}
OF_IMAGES = {"hw_firmware_type": ["uefi", "bios"], "hw_machine_type": ["q35", "pc"]}


def refuses(errors, check, *args, **more):
    try:
        check(*args, **more)
    except errors:
        return True
    return False


def test_extra_specs_get_novas_verdicts(nova):
    from nova.api.validation.extra_specs import validators

    known = {k: v for k, v in validators.VALIDATORS.items() if "{group}" not in k}
    assert len(known) > 100
    for name, validator in known.items():
        key = name.format(num=0, key="ssd", filter=":path")
        for value in (*VALUES, *validator.value.get("enum", ())):
            theirs = refuses(exception.ValidationError, validator.validate, key, value)
            ours = refuses(InvalidRequest, check_extra_spec, key, value, is_strict=True)
            assert ours == theirs, (key, value)
    for key in {f"{name.partition(':')[0]}:unknown" for name in known}:
        theirs = refuses(exception.ValidationError, validators.validate, key, "1")
        assert refuses(InvalidRequest, check_extra_spec, key, "1", is_strict=True) == theirs, key


def test_flavors_with_images_get_novas_verdicts(nova):
    from nova.compute.api import API

    def check_in_nova(flavor, image):
        API._validate_flavor_image_nostatus(mock.Mock(), image, flavor, None)
        meta = objects.ImageMeta.from_dict(image)
        hardware.get_pci_numa_policy_constraint(flavor, meta)
        hardware.get_sound_model(flavor, meta)

    refusals = 0
    for seed in range(600):
        rng = random.Random(seed)
        names = rng.sample(sorted(SHARED), 3)

        def some(choices, share, rng=rng):
            return {k: rng.choice(v) for k, v in choices.items() if rng.random() < share}

        specs = some({f"hw:{n}": SHARED[n] for n in names}, 0.6) | some(OF_FLAVORS, 0.08)
        properties = some({f"hw_{n}": SHARED[n] for n in names}, 0.5) | some(OF_IMAGES, 0.5)
        fields = {"name": "f", "vcpus": 4, "memory_mb": 512, "root_gb": 1, "extra_specs": specs}
        image = {"name": "i", "properties": properties}
        theirs = refuses(exception.NovaException, check_in_nova, objects.Flavor(**fields), image)
        ours = Flavor(**fields), ImageMeta.from_glance(image), None
        assert refuses(InvalidRequest, check_flavor_and_image, *ours) == theirs, (specs, properties)
        refusals += theirs
    assert 120 < refusals < 480

"""Run by a release's own Python, 3.8 or later: what its libvirt hosts have, and what it asks.

It reads a list of [extra specs, image properties] from the file named first, and writes JSON to
the second. The driver and the scheduler's code are Nova's; libvirt is Nova's own stand-in.
"""

import contextlib
import json
import sys
import types
from pathlib import Path
from unittest import mock

import nova.conf
from nova import context, objects
from nova.compute.provider_tree import ProviderTree

objects.register_all()
CONF = nova.conf.CONF
CONF([], default_config_files=[])
NODE = "00000000-0000-4000-8000-000000000001"
# The package would import every fixture of Nova's, and libraries that are not installed.
fixtures = sys.modules["nova.tests.fixtures"] = types.ModuleType("nova.tests.fixtures")
fixtures.__path__ = [str(Path(nova.__file__).parent / "tests/fixtures")]


def report(equipped):
    """Return a host's providers and hypervisor. One that is equipped has swtpm and AMD SEV."""
    from nova.tests.fixtures import libvirt
    from nova.virt.fake import FakeVirtAPI
    from nova.virt.libvirt.driver import LibvirtDriver
    from nova.virt.libvirt.host import Host

    CONF.set_override("swtpm_enabled", equipped, "libvirt")
    kind = "with_SEV" if equipped else "with_SEV_unsupported"
    features = getattr(libvirt.Connection, f"_domain_capability_features_{kind}")
    sev = mock.patch.object(libvirt.Connection, "_domain_capability_features", features)
    kernel = mock.patch.object(
        Host, "_kernel_supports_amd_sev", lambda self, model="sev": equipped and model == "sev"
    )
    models = mock.patch.object(Host, "tpm_models", ["tpm-tis", "tpm-crb"], create=True)
    disk = mock.patch.object(LibvirtDriver, "_get_local_gb_info", return_value={"total": 100})
    with libvirt.LibvirtFixture(), sev, kernel, models, disk:
        driver, tree = LibvirtDriver(FakeVirtAPI()), ProviderTree()
        tree.lock = contextlib.nullcontext()  # the driver copies it, as only eventlet's allows
        tree.new_root("node", NODE)
        driver.update_provider_tree(tree, "node")
        capabilities = driver.capabilities_as_traits()
        tree.add_traits("node", *(trait for trait, has in capabilities.items() if has))
        providers = [
            {
                "traits": sorted(each.traits),
                "totals": {name: one["total"] for name, one in each.inventory.items()},
            }
            for each in map(tree.data, tree.get_provider_uuids())
        ]
        return {
            "providers": providers,  # the root is first
            "cpu_info": json.dumps(driver._get_cpu_info(), default=sorted),
            "supported_instances": driver._get_instance_capabilities(),
        }


def requirements(extra_specs, properties):
    """Return what the scheduler would ask Placement for."""
    from nova.scheduler import request_filter
    from nova.scheduler.utils import ResourceRequest

    for option in ("image_metadata_prefilter", "query_placement_for_image_type_support"):
        CONF.set_override(option, True, "scheduler")
    sizes = {"vcpus": 1, "memory_mb": 512, "root_gb": 1, "ephemeral_gb": 0, "swap": 0}
    image = {"id": NODE, "name": "image", "disk_format": "qcow2", "properties": properties}
    spec = objects.RequestSpec(
        flavor=objects.Flavor(name="flavor", flavorid="1", extra_specs=extra_specs, **sizes),
        image=objects.ImageMeta.from_dict(image),
        is_bfv=False,
        availability_zone=None,
        requested_networks=objects.NetworkRequestList(objects=[]),
    )
    # With a host of an older release in the cloud, Nova 34 does not ask for OWNER_NOVA.
    with mock.patch("nova.objects.service.get_minimum_version_all_cells", return_value=1):
        request_filter.process_reqspec(context.get_admin_context(), spec)
    request = ResourceRequest.from_request_spec(spec)
    group = request.get_request_group(None)
    return {
        "classes": sorted(group.resources),
        "required": sorted(group.required_traits | spec.root_required),
        "forbidden": sorted(group.forbidden_traits | spec.root_forbidden),
    }


if __name__ == "__main__":
    asked, answer = map(Path, sys.argv[1:])
    found = {
        "hosts": {"equipped": report(True), "plain": report(False)},
        "requirements": [requirements(*case) for case in json.loads(asked.read_text())],
    }
    answer.write_text(json.dumps(found))

"""A cloud of three simulated hosts, and the configuration that points Tempest at it."""

import json
import os

import httpx
import yaml

from tests.support.api import login_body

HOSTS = 3
# By user: its project, its role, and the role that Tempest is told. kilonova's own users are never
# readers or managers, so members stand in. Tempest takes the first account as "another project".
ACCOUNTS = {
    "tempest-other": ("tempest-other", "member", None),
    "tempest-member": ("tempest", "member", "member"),
    "tempest-reader": ("tempest", "member", "reader"),
    "tempest-manager": ("tempest", "member", "manager"),
    "tempest-admin": ("tempest-admin", "admin", "admin"),
}
FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,SameHostFilter,DifferentHostFilter"
)
# Tempest skips its tests of a limit that is not set.
QUOTAS = {"instances": 100, "cores": 200, "ram": 512_000, "metadata_items": 128}
ABSENT_SERVICES = ("cinder", "horizon", "neutron", "swift")
ABSENT_FEATURES = (
    "attach_encrypted_volume",
    "config_drive",
    "console_output",
    "enable_instance_password",
    "interface_attach",
    "metadata_service",
    "snapshot",
)


def start(services):
    """Start `kilonova up`, and return its clouds.yaml's clouds."""
    config, fleet = services.folder / "kilonova.conf", services.folder / "fleet.json"
    config.write_text(
        f"[DEFAULT]\nallow_resize_to_same_host = true\n"
        f"[filter_scheduler]\nenabled_filters = {FILTERS}\n[kilonova_api]\n"
        + "".join(f"users = {name}:{each[0]}:{each[1]}\n" for name, each in ACCOUNTS.items())
    )
    # Not --hosts, which puts every host in a zone's aggregate. Two tests need one that is not.
    sizes = {"VCPU": 32, "MEMORY_MB": 131072, "DISK_GB": 1000}
    fleet.write_text(
        json.dumps({"hosts": [{"name": "host{n}", "count": HOSTS, "inventories": sizes}]})
    )
    state = services.folder / "state"
    services.start(
        "up", "--config-file", config, "--fleet", fleet, "--state-dir", state, "--port", 0
    )
    return yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]


def configure_tempest(services, clouds):
    """Add the images and quotas that Tempest needs, and write its files. Import it only after."""
    accounts = [
        {
            "username": name,
            "project_name": project,
            "password": clouds[f"kilonova-{name}"]["auth"]["password"],
            "roles": [role] if role else [],
        }
        for name, (project, _, role) in ACCOUNTS.items()
    ]
    (accounts_file := services.folder / "accounts.yaml").write_text(yaml.safe_dump(accounts))

    auth = clouds["kilonova"]["auth"]
    url = auth["auth_url"].partition("/identity")[0]
    hooks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(base_url=url, timeout=60, event_hooks=hooks) as admin:
        login = login_body(auth["username"], auth["password"])
        reply = admin.post("/identity/v3/auth/tokens", json=login)
        admin.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]
        admin.put("/compute/v2.1/os-quota-class-sets/default", json={"quota_class_set": QUOTAS})
        version = admin.get("/compute/v2.1").json()["version"]["version"]
        image, other_image = (
            admin.post("/image/v2/images", json={"name": name, "visibility": "public"}).json()["id"]
            for name in ("tempest-1", "tempest-2")
        )

    features = dict.fromkeys(ABSENT_FEATURES, False) | {
        "resize": True,
        "live_migrate_back_and_forth": True,
        "block_migration_for_live_migration": True,
        "scheduler_enabled_filters": FILTERS,
    }
    config = services.config(
        DEFAULT={"log_file": services.folder / "tempest.log", "debug": True, "use_stderr": False},
        oslo_concurrency={"lock_path": services.folder},
        auth={"use_dynamic_credentials": False, "test_accounts_file": accounts_file},
        identity={"uri_v3": f"{url}/identity/v3"},
        compute={
            "image_ref": image,
            "image_ref_alt": other_image,
            "flavor_ref": "1",
            "flavor_ref_alt": "2",
            "max_microversion": version,
            "min_compute_nodes": HOSTS,
            "build_timeout": 30,
            "build_interval": 0,  # it takes only whole seconds, and a build takes far less than one
        },
        service_available=dict.fromkeys(ABSENT_SERVICES, False),
        validation={"run_validation": False},
        # By default these name other machines.
        image={"http_image": url, "http_qcow2_image": url},
        dashboard={"dashboard_url": url},
        **{"compute-feature-enabled": features},
    )
    os.environ.update(TEMPEST_CONFIG_DIR=str(config.parent), TEMPEST_CONFIG=config.name)

"""The Compute API's answers, judged by Nova's own response schemas at every microversion."""

import functools
import importlib
from types import SimpleNamespace

from nova.api.openstack.api_version_request import APIVersionRequest
from nova.api.validation.validators import _SchemaValidator

from tests.functional.api.compute import build, call, get, server_body
from tests.support import moving
from tests.support.api import api_of, at
from tests.support.clouds import cloud_of, host

# A route, the last minor version that has it, and Nova's handler for it.
READS = [
    ("/servers", 96, "servers.ServersController.index"),
    ("/servers/detail?limit=2", 96, "servers.ServersController.detail"),
    ("/servers/{server}", 96, "servers.ServersController.show"),
    ("/servers/{failed}", 96, "servers.ServersController.show"),
    (
        "/servers/{server}/os-instance-actions",
        96,
        "instance_actions.InstanceActionsController.index",
    ),
    (
        "/servers/{failed}/os-instance-actions/{request}",
        96,
        "instance_actions.InstanceActionsController.show",
    ),
    ("/flavors", 96, "flavors.FlavorsController.index"),
    ("/flavors/detail", 96, "flavors.FlavorsController.detail"),
    ("/flavors/1", 96, "flavors.FlavorsController.show"),
    ("/os-server-groups", 96, "server_groups.ServerGroupController.index"),
    ("/os-aggregates", 96, "aggregates.AggregateController.index"),
    ("/os-aggregates/{aggregate}", 96, "aggregates.AggregateController.show"),
    ("/os-availability-zone", 1, "availability_zone.AvailabilityZoneController.index"),
    ("/os-availability-zone/detail", 1, "availability_zone.AvailabilityZoneController.detail"),
    ("/os-services", 96, "services.ServiceController.index"),
    ("/os-hypervisors", 96, "hypervisors.HypervisorsController.index"),
    ("/os-hypervisors/detail", 96, "hypervisors.HypervisorsController.detail"),
    ("/os-hypervisors/statistics", 87, "hypervisors.HypervisorsController.statistics"),
    ("/os-hypervisors/a/servers", 52, "hypervisors.HypervisorsController.servers"),
    ("/os-migrations", 96, "migrations.MigrationsController.index"),
    ("/servers/{server}/metadata", 96, "server_metadata.ServerMetadataController.index"),
    ("/os-keypairs", 96, "keypairs.KeypairController.index"),
    ("/os-keypairs/k", 96, "keypairs.KeypairController.show"),
    ("/limits", 96, "limits.LimitsController.index"),
    ("/os-quota-sets/{project}", 96, "quota_sets.QuotaSetsController.show"),
    ("/os-quota-sets/{project}/detail", 96, "quota_sets.QuotaSetsController.detail"),
    ("/os-quota-class-sets/default", 96, "quota_classes.QuotaClassSetsController.show"),
    ("/images/detail", 35, "images.ImagesController.detail"),
]


@functools.cache
def judge(handler, minor):
    module, controller, method = handler.split(".")
    found = importlib.import_module(f"nova.api.openstack.compute.{module}")
    schemas = getattr(getattr(found, controller), method).response_body_schemas
    request = SimpleNamespace(api_version_request=APIVersionRequest(f"2.{minor}"))
    return _SchemaValidator(schemas(request), is_body=True).validator


async def furnish(api):
    """Make one of everything, and return the ids that the routes need."""
    admin, group = api.admin, {"server_group": {"name": "g", "policy": "anti-affinity"}}
    group = (await call(admin, "POST", "/os-server-groups", group))["server_group"]["id"]
    server = await build(api, hints={"group": group})
    failed = await build(api, flavorRef="5")
    await call(admin, "POST", f"/servers/{server['id']}/action", {"migrate": None})
    await moving.rest(api.cloud, SimpleNamespace(uuid=server["id"]))
    [action] = await get(admin, f"/servers/{failed['id']}/os-instance-actions")
    rack = await call(admin, "POST", "/os-aggregates", {"aggregate": {"name": "rack"}})
    await call(admin, "POST", "/os-keypairs", {"keypair": {"name": "k"}})
    return {
        "project": admin.project_id,
        "server": server["id"],
        "failed": failed["id"],
        "request": action["request_id"],
        "aggregate": rack["aggregate"]["id"],
    }


async def test_answers_have_the_shapes_that_nova_declares(tmp_path):
    problems = {}

    def check(handler, minor, body):
        for error in judge(handler, minor).iter_errors(body):
            for cause in error.context or [error]:
                where = ".".join(part for part in cause.absolute_path if isinstance(part, str))
                problems.setdefault(f"{handler} {where}: {cause.message[-150:]}", minor)

    hosts = host("a", vcpus=2), host("b", vcpus=2)
    async with cloud_of(tmp_path, *hosts) as cloud, api_of(cloud) as api:
        ids = await furnish(api)
        for path, last, handler in READS:
            declared = None
            for minor in range(1, last + 1):
                # Both ends of each span that has one schema.
                schema, after = judge(handler, minor).schema, judge(handler, min(minor + 1, last))
                if schema is not declared or after.schema is not schema or minor == last:
                    url = "/compute/v2.1" + path.format(**ids)
                    reply = await api.admin.get(url, headers=at(f"compute 2.{minor}"))
                    check(handler, minor, reply.json())
                declared = schema
        created = await call(api.admin, "POST", "/servers", server_body())
        check("servers.ServersController.create", 96, created)
    assert not problems, "\n".join(f"2.{minor} {text}" for text, minor in problems.items())

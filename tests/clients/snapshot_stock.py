"""Stock Placement and Nova's API on SQLite, with five hosts and a server in Nova's databases.

    python snapshot_stock.py FOLDER

The token ``admin`` may do anything. ``auditor`` may read flavors, inventories and usages.
"""

import json
import os
import sys
from pathlib import Path
from wsgiref.simple_server import make_server
from wsgiref.util import shift_path_info

NODES = {f"cmp{n}": f"00000000-0000-4000-8000-00000000000{n}" for n in range(5)}
SERVER = "11111111-0000-4000-8000-000000000000"
ZONE = "22222222-0000-4000-8000-000000000000"


def placement(folder):
    from oslo_config import cfg
    from oslo_policy import opts
    from placement import conf, db_api, deploy
    from placement.db.sqlalchemy import models

    allowed = ("list", "inventories:list", "usages")
    policy = folder / "placement-policy.yaml"
    policy.write_text(json.dumps({f"placement:resource_providers:{r}": "@" for r in allowed}))
    config = cfg.ConfigOpts()
    conf.register_opts(config)
    opts.set_defaults(config, policy_file=str(policy))
    config.set_override("connection", f"sqlite:///{folder}/placement.db", "placement_database")
    config.set_override("auth_strategy", "noauth2", "api")
    config([], default_config_files=[], default_config_dirs=[])
    db_api.configure(config)
    models.BASE.metadata.create_all(db_api.get_placement_engine())
    return deploy.loadapp(config)


def nova(folder):
    from nova import config, context, objects
    from nova.db.api import api as api_db
    from nova.db.api import models as api_models
    from nova.db.main import api as main_db
    from nova.db.main import models as main_models

    objects.register_all()
    (path := folder / "nova.conf").write_text(
        f"[DEFAULT]\ntransport_url = fake:/\nservice_down_time = 3600\n[api]\nmax_limit = 2\n"
        f"[database]\nconnection = sqlite:///{folder}/cell.db\nsqlite_synchronous = false\n"
        f"[api_database]\nconnection = sqlite:///{folder}/api.db\nsqlite_synchronous = false\n"
    )
    config.parse_args(["nova"], default_config_files=[str(path)])
    api_models.BASE.metadata.create_all(api_db.get_engine())
    main_models.BASE.metadata.create_all(main_db.get_engine())
    populate(objects, context.get_admin_context(), f"sqlite:///{folder}/cell.db")

    from nova.api.openstack import FaultWrapper
    from nova.api.openstack.compute.routes import APIRouterV21
    from nova.network import security_group_api

    security_group_api.get_instances_security_groups_bindings = lambda *_, **__: {}  # Neutron's
    router = FaultWrapper(APIRouterV21())

    def logged_in(environ, respond):
        admin = environ["HTTP_X_AUTH_TOKEN"] == "admin"
        roles = ["admin", "member", "reader"] if admin else ["reader"]
        environ["nova.context"] = context.RequestContext("user", "project", roles=roles)
        return router(environ, respond)

    return logged_in


def populate(objects, admin, database):
    from nova.network.model import NetworkInfo

    def make(kind, **fields):
        made = getattr(objects, kind)(admin, **fields)
        made.create()
        return made

    cell = make("CellMapping", uuid=ZONE, transport_url="fake:/", database_connection=database)
    figures = ("vcpus", "memory_mb", "local_gb", "vcpus_used", "memory_mb_used", "local_gb_used")
    for host, uuid in NODES.items():
        off = {"disabled": True, "disabled_reason": "fan\nbroken"} if host == "cmp1" else {}
        make("Service", host=host, binary="nova-compute", topic="compute", report_count=0, **off)
        make("HostMapping", host=host, cell_mapping=cell)
        node = make(
            "ComputeNode",
            **dict.fromkeys(figures, 1),
            uuid=uuid,
            host=host,
            hypervisor_hostname=f"{host}.example.org",
            hypervisor_type="QEMU",
            hypervisor_version=9000000,
            cpu_info='{"arch": "aarch64"}',
        )
    make("Aggregate", uuid=ZONE, name="east", metadata={"availability_zone": "east"}).add_host(host)
    for n in range(1, 6):
        sizes = {"vcpus": n, "memory_mb": 512, "root_gb": 1, "ephemeral_gb": 2, "swap": 512}
        named = {"name": f"size{n}", "flavorid": str(n), "is_public": n != 5}
        flavor = make("Flavor", **sizes, **named, extra_specs={"team": "a"})
    owner = {"project_id": "tenant", "user_id": "user"}
    group = make("InstanceGroup", name="apart", policy="anti-affinity", **owner)
    objects.InstanceGroup.add_members(admin, group.uuid, [SERVER])
    make(
        "Instance",
        **owner,
        uuid=SERVER,
        display_name="web {n}",
        host=host,
        node=node.hypervisor_hostname,
        compute_id=node.id,
        flavor=flavor,
        vm_state="active",
        image_ref="",
        info_cache=objects.InstanceInfoCache(network_info=NetworkInfo()),
    )
    make("InstanceMapping", instance_uuid=SERVER, cell_mapping=cell, **owner)
    make("RequestSpec", instance_uuid=SERVER, availability_zone="east", flavor=flavor, **owner)


def main(folder):
    os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
    from nova import monkey_patch

    monkey_patch.patch(backend="threading")
    apis = {"placement": placement(folder), "v2.1": nova(folder)}
    server = make_server("127.0.0.1", 0, lambda env, start: apis[shift_path_info(env)](env, start))
    print(f"ready at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

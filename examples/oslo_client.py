"""Ask a scheduler where a server would go, with nothing but oslo.messaging.

python examples/oslo_client.py rabbit://USER:PASSWORD@HOST:5672/
"""

import argparse
import sys
import uuid

import oslo_messaging
from oslo_config import cfg


def nova_object(kind: str, version: str, **fields: object) -> dict[str, object]:
    return {
        "nova_object.name": kind,
        "nova_object.namespace": "nova",
        "nova_object.version": version,
        "nova_object.data": fields,
    }


def main(transport_url: str) -> None:
    sizes = {"vcpus": 1, "memory_mb": 2048, "root_gb": 20, "ephemeral_gb": 0, "swap": 0}
    spec = nova_object(
        "RequestSpec",
        "1.15",
        instance_uuid=str(uuid.uuid4()),
        num_instances=1,
        flavor=nova_object("Flavor", "1.2", name="small", extra_specs={}, **sizes),
        project_id="demo",
        user_id="demo",
    )
    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), transport_url)
    target = oslo_messaging.Target(exchange="nova", topic="scheduler", version="4.5")
    try:
        [selections] = oslo_messaging.get_rpc_client(transport, target).call(
            {"user_id": "demo", "project_id": "demo"},
            "select_destinations",
            spec_obj=spec,
            instance_uuids=None,  # with a list of uuids, the scheduler would also claim the host
            return_objects=True,
            return_alternates=True,
        )
    finally:
        transport.cleanup()
    chosen, *alternates = (each["nova_object.data"]["service_host"] for each in selections)
    print(f"selected {chosen}; alternates: {', '.join(alternates) or 'none'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transport_url")
    try:
        main(parser.parse_args().transport_url)
    except oslo_messaging.MessagingException as error:
        sys.exit(str(error))

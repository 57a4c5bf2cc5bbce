"""Sends the instance lists that computes send. Arguments: CONFIG FLEET."""

import json
import sys
from pathlib import Path

from nova import context

from .nova_client import scheduler_api


def main(config_file: str, fleet_file: str) -> None:
    api, admin = scheduler_api(config_file), context.get_admin_context()
    for host in json.loads(Path(fleet_file).read_text())["hosts"]:
        uuids = [instance["uuid"] for instance in host["instances"]]
        # The scheduler has no record of an empty host at first, and trusts its second report.
        for _ in range(1 if uuids else 2):
            api.sync_instance_info(admin, host["name"], uuids)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Which unknown query parameters are refused. As in Nova, that depends on the microversion."""

import re

from fastapi import Request

from ..common.bodies import refuse_parameters

# The minor version from which a route refuses what it does not know. Other routes never do.
_STRICT_FROM = {
    r"os-hypervisors(/[^/]+)?": 53,
    r"servers/[^/]+/os-instance-actions": 58,
    r"os-migrations": 59,
    r"(servers|flavors)(/detail)?|limits|os-server-groups|os-services": 75,
    r"(os-keypairs|os-quota-sets|os-simple-tenant-usage)(/.+)?": 75,
}
# Nova filters or sorts by these. Where kilonova cannot, to ignore one would give a wrong answer.
_NEVER_IGNORED = frozenset(
    [
        "access_ip_v4",
        "access_ip_v6",
        "auto_disk_config",
        "availability_zone",
        "changes-since",
        "config_drive",
        "created_at",
        "description",
        "display_description",
        "display_name",
        "hidden",
        "hostname",
        "image_ref",
        "ip",
        "ip6",
        "kernel_id",
        "key_name",
        "launch_index",
        "launched_at",
        "locked",
        "locked_by",
        "minDisk",
        "minRam",
        "power_state",
        "progress",
        "ramdisk_id",
        "root_device_name",
        "server",
        "sort_dir",
        "sort_key",
        "task_state",
        "terminated_at",
        "type",
        "vm_state",
    ]
)


async def check_parameters(request: Request) -> None:
    """Refuse the query parameters that the handler does not take, unless Nova would ignore them."""
    if names := request.query_params.keys():
        path, minor = (
            request.scope["path"].removeprefix("/compute/v2.1/"),
            request.state.version.minor,
        )
        is_strict = any(
            minor >= n and re.fullmatch(route, path) for route, n in _STRICT_FROM.items()
        )
        refuse_parameters(request, names if is_strict else names & _NEVER_IGNORED)

"""``limits``: a project's quotas and its use of them, under their older names."""

from fastapi import APIRouter

from ...objects.primitives import Json
from ...store.servers.quotas import UNLIMITED, ReadQuotas
from ..common.auth import AnyUser
from ..common.backend import TheBackend
from ..common.microversions import Microversion
from .versions import as_of, before

router = APIRouter()

_LIMITS = {
    "maxTotalInstances": "instances",
    "maxTotalCores": "cores",
    "maxTotalRAMSize": "ram",
    "maxServerMeta": "metadata_items",
    "maxImageMeta": "metadata_items",
    "maxTotalKeypairs": "key_pairs",
    "maxServerGroups": "server_groups",
    "maxServerGroupMembers": "server_group_members",
    "maxTotalFloatingIps": "floating_ips",
    "maxSecurityGroups": "security_groups",
    "maxSecurityGroupRules": "security_group_rules",
    "maxPersonality": "injected_files",
    "maxPersonalitySize": "injected_file_content_bytes",
}
_USES = {
    "totalInstancesUsed": "instances",
    "totalCoresUsed": "cores",
    "totalRAMUsed": "ram",
    "totalServerGroupsUsed": "server_groups",
    "totalFloatingIpsUsed": "floating_ips",
    "totalSecurityGroupsUsed": "security_groups",
}
_SPANS = {
    **{name: before(36) for name in _LIMITS | _USES if "Floating" in name or "Security" in name},
    "maxImageMeta": before(39),
    **dict.fromkeys(("maxPersonality", "maxPersonalitySize"), before(57)),
}


@router.get("/limits")
async def show_limits(
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    tenant_id: str | None = None,
    reserved: str | None = None,  # nothing is ever reserved, so counting it changes nothing
) -> Json:
    if (project := tenant_id or caller.project_id) != caller.project_id:
        caller.must_be_admin("see another project's limits")
    limits, used = await backend.store.read(ReadQuotas(project, with_use=True))
    shown = {name: limits.get(resource, UNLIMITED) for name, resource in _LIMITS.items()}
    shown |= {name: used[resource] for name, resource in _USES.items()}
    return {"limits": {"absolute": as_of(version, _SPANS, shown), "rate": []}}

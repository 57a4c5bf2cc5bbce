"""The handlers for a node's provision state, power, maintenance and validation."""

from fastapi import APIRouter, Request, Response

from ...store.inventory.baremetal import EditNode, FindNode
from ..common.backend import TheBackend
from ..common.bodies import Body
from ..common.microversions import Microversion
from . import hardware, versions, views
from .fields import Reason

router = APIRouter()

_STATES = (
    "power_state",
    "target_power_state",
    "provision_state",
    "target_provision_state",
    "provision_updated_at",
    "last_error",
)


class ProvisionTarget(Body):
    """The provision action to take."""

    target: hardware.Action


class PowerTarget(Body):
    """The power action to take."""

    target: hardware.PowerAction


class Maintenance(Body):
    """Why a node is put in maintenance."""

    reason: Reason | None = None


@router.get("/{node}/states")
async def show_states(backend: TheBackend, version: Microversion, node: str) -> dict[str, object]:
    return views.values(version, await backend.store.read(FindNode(node)), _STATES)


@router.put("/{node}/states/provision", status_code=202)
async def set_provision_state(
    request: Request, backend: TheBackend, version: Microversion, node: str, body: ProvisionTarget
) -> Response:
    versions.require(version, [body.target])
    edit = EditNode(node, lambda stored: hardware.provisioned(stored, body.target))
    address = views.address(request, await backend.store.write(edit))
    return Response(status_code=202, headers={"Location": f"{address}/states"})


@router.put("/{node}/states/power", status_code=202)
async def set_power_state(
    request: Request, backend: TheBackend, version: Microversion, node: str, body: PowerTarget
) -> Response:
    versions.require(version, [body.target])
    edit = EditNode(node, lambda stored: hardware.powered(stored, body.target))
    address = views.address(request, await backend.store.write(edit))
    return Response(status_code=202, headers={"Location": f"{address}/states"})


@router.put("/{node}/maintenance", status_code=202)
async def start_maintenance(
    backend: TheBackend, node: str, body: Maintenance | None = None
) -> Response:
    changes = {"maintenance": True, "maintenance_reason": body.reason if body else None}
    await backend.store.write(EditNode(node, lambda stored: stored.replace(**changes)))
    return Response(status_code=202)


@router.delete("/{node}/maintenance", status_code=202)
async def end_maintenance(backend: TheBackend, node: str) -> Response:
    changes = {"maintenance": False, "maintenance_reason": None}
    await backend.store.write(EditNode(node, lambda stored: stored.replace(**changes)))
    return Response(status_code=202)


@router.get("/{node}/validate")
async def validate_node(backend: TheBackend, node: str) -> dict[str, object]:
    fault = hardware.deploy_fault(await backend.store.read(FindNode(node)))
    passed = {name: {"result": True} for name in ("boot", "management", "network", "power")}
    return {**passed, "deploy": {"result": False, "reason": fault} if fault else {"result": True}}

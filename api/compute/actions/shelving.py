"""The actions on a shelved server."""

from ....objects.errors import Conflict, InvalidRequest
from ....objects.primitives import requested_zone_of
from ...common.bodies import Body, Name
from ..builds import check_zone, find_host
from ..versions import since
from .request import ActionRequest


class Unshelve(Body):
    """The arguments of the ``unshelve`` action. A zone of null lets the server go to any."""

    availability_zone: Name | None = None
    host: Name | None = None


async def offload(action: ActionRequest) -> None:
    raise Conflict(
        f"Cannot offload the server {action.server.uuid} while it is in vm_state "
        f"{action.server.vm_state}. Shelving offloads a server at once."
    )


async def unshelve(action: ActionRequest) -> None:
    backend, body = action.backend, Unshelve()
    if action.body is not None:
        body = action.read(Unshelve, availability_zone=since(77), host=since(91))
    zone, host = body.availability_zone, body.host
    any_zone = zone is None and "availability_zone" in body.model_fields_set
    if any_zone and action.version < (2, 91):
        raise InvalidRequest("availability_zone may be null only from microversion 2.91.")
    if zone:
        await check_zone(backend, zone)
    if host:
        action.caller.must_be_admin("choose a server's host")
        host, its_zone = await find_host(backend, host, "")
        wanted = None if any_zone else zone or requested_zone_of(action.server.request_spec)
        if wanted not in (None, its_zone):
            raise Conflict(f'The host "{host}" is not in the server\'s zone, "{wanted}".')
    await backend.conductor.unshelve_server(
        action.context, action.server.uuid, host=host, zone=zone, any_zone=any_zone
    )

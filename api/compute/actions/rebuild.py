"""The action that builds a server again from an image, on the host that it has."""

from typing import Literal

from fastapi import Response
from fastapi.responses import JSONResponse

from ....objects import Flavor, SerializedSpec, load
from ....objects.errors import InvalidRequest, NoValidHost
from ....objects.primitives import fields_of
from ....store.servers.details import EditServer
from ...image.images import image_to_build, meta_of
from .. import server_views
from ..access import find_server, visible_fault
from ..flavor_and_image import check_flavor_and_image
from ..server_fields import BootFields
from ..server_requests import Unsupported
from ..versions import since
from .request import ActionRequest

_SPANS = {"key_name": since(54), "user_data": since(57)}


class Rebuild(BootFields):
    """The arguments of the ``rebuild`` action."""

    preserve_ephemeral: Literal[False] = False
    personality: Unsupported = None
    trusted_image_certificates: Unsupported = None


async def rebuild(action: ActionRequest) -> Response:
    body, server, caller, backend = (
        action.read(Rebuild),
        action.server,
        action.caller,
        action.backend,
    )
    body.check(action.version, _SPANS)
    await body.check_key_pair(backend.store, caller)
    image = meta_of(await image_to_build(backend.store, caller, body.image))
    flavor = fields_of(SerializedSpec.from_json(server.request_spec).primitive)["flavor"]
    check_flavor_and_image(load(flavor, expected=Flavor), image, body.disk_config)
    edit = EditServer(server, body.applied_to)
    await backend.store.read(edit)  # a read checks the quota, and stores nothing
    try:
        await backend.conductor.rebuild_server(action.context, server.uuid, image, body.name)
    except NoValidHost as refusal:
        reason = visible_fault(caller, refusal.reason)
        raise InvalidRequest(f"The server's host cannot run that image. {reason}") from None
    await backend.store.write(edit)

    listed = await find_server(server.uuid, caller, backend)
    shown = server_views.after_change(action.request, action.version, caller, listed)
    shown.pop("OS-EXT-SRV-ATTR:user_data", None)
    shown |= {n: getattr(listed.details, n) for n in _SPANS if action.version.minor in _SPANS[n]}
    return JSONResponse({"server": shown}, 202, {"Location": shown["links"][0]["href"]})

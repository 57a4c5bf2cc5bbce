"""Which unknown or repeated query parameters are refused. As in Nova, the microversion decides."""

import re

from fastapi import Request
from oslo_utils import strutils

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ..common.bodies import refuse_parameters

# The minor version from which a route refuses what it does not know. Other routes never do.
_STRICT_FROM = {
    r"os-hypervisors(/[^/]+)?": 53,
    r"servers/[^/]+/os-instance-actions": 58,
    r"os-migrations": 59,
    r"(servers|flavors)(/detail)?|limits|os-server-groups|os-services": 75,
    r"(os-keypairs|os-quota-sets|os-simple-tenant-usage)(/.+)?": 75,
}
# The parameters that those routes then take only once. Of any other, the last value counts.
_ONCE = {
    r"os-hypervisors(/[^/]+)?": r".+",
    r"servers/[^/]+/os-instance-actions": r".+",
    r"os-migrations": r"limit|marker|changes-.+|user_id|project_id",
}


def also_takes(*names: str) -> Json:
    """Return the ``openapi_extra`` of a route that reads these query parameters by itself."""
    return {"parameters": [{"name": n, "in": "query", "schema": {"type": "string"}} for n in names]}


def query_flag(name: str, text: str) -> bool:
    """Read a parameter that is true or false, in any of Nova's spellings."""
    try:
        return strutils.bool_from_string(text, strict=True)
    except ValueError:
        raise InvalidRequest(f"{name} must be true or false.") from None


async def check_parameters(request: Request) -> None:
    """Refuse the query parameters that the handler does not take, unless Nova would ignore them."""
    given, path = request.query_params, request.scope["path"].removeprefix("/compute/v2.1/")
    for route, minor in _STRICT_FROM.items() if given else ():
        if request.state.version.minor >= minor and re.fullmatch(route, path):
            refuse_parameters(request, given.keys())
            for name in given if route in _ONCE else ():
                if len(given.getlist(name)) > 1 and re.fullmatch(_ONCE[route], name):
                    raise InvalidRequest(f"{name} may be given only once.")

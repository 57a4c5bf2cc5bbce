"""Version discovery."""

from fastapi import Response

from .call import Call
from .routes import Routes
from .versions import MICROVERSIONS

route = Routes()


@route("GET")
async def list_placement_versions(call: Call) -> Response:
    version = {
        "id": f"v{MICROVERSIONS.minimum}",
        "min_version": str(MICROVERSIONS.minimum),
        "max_version": str(MICROVERSIONS.maximum),
        "status": "CURRENT",
        "links": [{"rel": "self", "href": ""}],
    }
    return call.json_response({"versions": [version]})

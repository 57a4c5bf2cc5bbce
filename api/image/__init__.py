"""As much of Glance v2 as scheduling needs: an image's metadata and properties, and no data.

The handlers are in ``images``.
"""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from ...objects.primitives import Json
from ..common.backend import base_url
from ..common.bodies import no_other_parameters
from ..common.errors import ApiError
from ..common.mount import Api
from . import images

router = APIRouter(dependencies=[Depends(no_other_parameters)])
router.include_router(images.router, prefix="/v2/images")


@router.get("", status_code=300)
async def list_image_versions(request: Request) -> Json:
    links = [{"rel": "self", "href": f"{base_url(request)}/image/v2/"}]
    return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": links}]}


def _render_error(request: Request, error: ApiError) -> Response:
    return JSONResponse({"code": error.status, "message": error.message}, error.status)


API = Api(
    "/image",
    router,
    _render_error,
    json_type="application/openstack-images-v2.1-json-patch",
    ignores_trailing_slash=True,
)

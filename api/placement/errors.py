"""Placement's format for errors."""

import html
from http import HTTPStatus

import orjson
from fastapi import Request, Response
from starlette.exceptions import HTTPException

from ...objects.errors import StaleGeneration
from ...store.placement import errors
from ..common.errors import ApiError
from .media import HTML, JSON, accepts
from .versions import MICROVERSIONS, Since

_CODES: dict[type, str] = {
    StaleGeneration: "concurrent_update",
    errors.NameTaken: "duplicate_name",
    errors.InventoryInUse: "inventory.inuse",
    errors.ProviderInUse: "resource_provider.inuse",
    errors.ProviderHasChildren: "resource_provider.cannot_delete_parent",
    errors.UnknownProvider: "resource_provider.not_found",
}
_ROUTING_PREFIXES = {
    404: "The resource could not be found. ",
    405: "The method {method} is not allowed for this resource. ",
}


def render_error(request: Request, error: ApiError) -> Response:
    """Render an error as Placement does: as JSON, or as HTML if only that is accepted."""
    title, detail, version = HTTPStatus(error.status).phrase, error.message, request.state.version
    if isinstance(error.cause, HTTPException):
        detail = _ROUTING_PREFIXES.get(error.status, "").format(method=request.method) + detail
    if not accepts(request, JSON) and accepts(request, HTML):
        page = f"<!DOCTYPE html><title>{title}</title><p>{html.escape(detail)}</p>"
        return Response(page, error.status, media_type=HTML)

    entry = {
        "status": error.status,
        "title": title,
        "detail": detail,
        "request_id": request.state.request_id,
    }
    if version and version.minor >= Since.ERROR_CODES:
        code = error.code or _CODES.get(type(error.cause), "undefined_code")
        entry["code"] = f"placement.{code}"
    if version is None and error.status == HTTPStatus.NOT_ACCEPTABLE:
        entry |= {"min_version": str(MICROVERSIONS.minimum)}
        entry |= {"max_version": str(MICROVERSIONS.maximum)}
    return Response(orjson.dumps({"errors": [entry]}), error.status, media_type=JSON)

"""The middleware that authenticates a request, checks it, and renders any error."""

import logging
import re
import uuid
from collections.abc import Mapping, Sequence

import orjson
from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...rpc import current_request_id
from ...settings import Settings
from .authentication import Authenticator
from .errors import ApiError, translate
from .mount import Api, wants_page
from .proxies import forwarded_base_url

LOG = logging.getLogger(__name__)
_MAX_PUBLIC_BYTES = 64 * 1024  # of a body that needs no token, which is a login's
_ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|.)")


class RequestMiddleware:
    """Prepares each request for its API, in the steps that ``api.app`` lists.

    The last of ``apis`` takes the paths that no other has. If an API is ``at_root``, that takes
    them instead.
    """

    def __init__(
        self,
        app: ASGIApp,
        apis: Sequence[Api],
        resources: Mapping[str, object],
        authenticator: Authenticator,
        settings: Settings,
        at_root: Api | None,
    ) -> None:
        self._app, self._apis, self._resources = app, apis, resources
        self._authenticator, self._at_root = authenticator, at_root
        self._max_bytes = settings.kilonova_api.max_request_body_size
        self._behind_proxy = settings.oslo_middleware.enable_proxy_headers_parsing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, request_id = Request(scope, receive), f"req-{uuid.uuid4()}"
        api, request.state.prefix = self._route(request)
        path = scope["path"].removeprefix(request.state.prefix)
        if path == "/" or api.ignores_trailing_slash:
            path = path.removesuffix("/")
        scope["path"] = api.prefix + path or "/"

        request.state.request_id = request_id
        request.state.resources = self._resources.get(api.prefix)
        request.state.version = request.state.forwarded_url = None
        headers = {"X-OpenStack-Request-Id": request_id, **api.headers}
        if api.request_id_header:
            headers[api.request_id_header] = request_id
        started = False

        async def respond(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(headers)
                LOG.debug("%s %r: %s", scope["method"], scope["path"], message["status"])
            await send(message)

        logged = current_request_id.set(request_id)
        try:
            if self._behind_proxy:
                request.state.forwarded_url = forwarded_base_url(request)
            if path not in api.public:
                request.state.caller = await self._authenticator.caller_of(request)
            if versions := api.microversions:
                request.state.version = versions.negotiate(request.headers)
                headers |= versions.response_headers(request.state.version)
            if api.json_type and request.headers.get("Content-Type") == api.json_type:
                MutableHeaders(scope=scope)["Content-Type"] = "application/json"
            body = await self._read(request, is_public=path in api.public)
            _check_text(request, body)
            await self._app(scope, _replay(body, receive), respond)
        except ClientDisconnect:
            LOG.debug("The client left before its request was answered.")
        except Exception as error:
            if started:
                raise
            if (refusal := translate(error)) is None:
                LOG.exception("%s %r failed.", scope["method"], scope["path"])
                refusal = ApiError(500, f"Something went wrong. The log has it as {request_id}.")
            headers |= refusal.headers
            await api.render_error(request, refusal)(scope, receive, respond)
        finally:
            current_request_id.reset(logged)

    def _route(self, request: Request) -> tuple[Api, str]:
        """Return the request's API, and its prefix as the client wrote it: none, at the root."""
        path = request.scope["path"]
        *prefixed, root = self._apis
        for api in prefixed:
            if f"{path}/".startswith(f"{api.prefix}/"):
                return api, api.prefix
        # The root keeps its own pages, and its front page for a browser.
        stays = wants_page(request) if path == "/" else path in root.public
        return root if stays else self._at_root or root, ""

    async def _read(self, request: Request, is_public: bool) -> bytes:
        most = min(self._max_bytes, _MAX_PUBLIC_BYTES) if is_public else self._max_bytes
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise ApiError(413, f"A request's body may have at most {most} bytes.")
        return bytes(body)


def _check_text(request: Request, body: bytes) -> None:
    """Refuse what no database can hold: NUL, and text that is not Unicode."""
    if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
        raise ApiError(400, "A URL may not hold the NUL character.")
    if "json" not in request.headers.get("Content-Type", "json").lower():
        return
    escapes = b"".join(_ESCAPE.findall(body)) if b"\\u" in body else b""
    if b"\0" in body or rb"\u0000" in _ESCAPE.findall(escapes):
        raise ApiError(400, "Malformed JSON: text may not hold the NUL character.")
    try:
        body.decode()
        if rb"\ud" in escapes.lower():
            orjson.loads(body)  # unlike the standard parser, it refuses half of a surrogate pair
    except ValueError:
        raise ApiError(400, "Malformed JSON: the body is not valid UTF-8 JSON.") from None


def _replay(body: bytes, receive: Receive) -> Receive:
    """Return a ``receive`` that gives the application the body that has already been read."""
    waiting = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay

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
from .auth import TOKEN_HEADER, Caller, TokenValidator
from .backend import base_url
from .errors import ApiError, translate
from .mount import Api

LOG = logging.getLogger(__name__)
_ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{4}|.)")


class RequestMiddleware:
    """Prepares each request for its API, in the steps that ``api.app`` lists.

    The last of ``apis`` takes the paths that no other has. ``login_url`` is Keystone's URL, if
    Keystone is in use.
    """

    def __init__(
        self,
        app: ASGIApp,
        apis: Sequence[Api],
        resources: Mapping[str, object],
        tokens: TokenValidator,
        login_url: str | None,
        max_bytes: int,
    ) -> None:
        self._app, self._apis, self._resources = app, apis, resources
        self._tokens, self._login_url, self._max_bytes = tokens, login_url, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        api = next(
            (api for api in self._apis if f"{scope['path']}/".startswith(f"{api.prefix}/")),
            self._apis[-1],
        )
        path = scope["path"].removeprefix(api.prefix)
        if path == "/" or api.ignores_trailing_slash:
            path = path.removesuffix("/")
        scope["path"] = api.prefix + path or "/"

        request, request_id = Request(scope, receive), f"req-{uuid.uuid4()}"
        request.state.request_id = request_id
        request.state.resources = self._resources.get(api.prefix)
        request.state.version = None
        headers = {"X-OpenStack-Request-Id": request_id, **api.headers}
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
            if path not in api.public:
                request.state.caller = await self._authenticate(request)
            if versions := api.microversions:
                request.state.version = versions.negotiate(request.headers)
                headers |= versions.response_headers(request.state.version)
            if api.json_type and request.headers.get("Content-Type") == api.json_type:
                MutableHeaders(scope=scope)["Content-Type"] = "application/json"
            body = await self._read(request)
            _check_text(request, body)
            await self._app(scope, _replay(body, receive), respond)
        except ClientDisconnect:
            LOG.debug("The client left before it had sent its request.")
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

    async def _authenticate(self, request: Request) -> Caller:
        token = request.headers.get(TOKEN_HEADER)
        if token and (caller := await self._tokens.validate(token)):
            return caller
        problem = "The token is unknown or has expired" if token else f"{TOKEN_HEADER} is missing"
        how = f"at {self._login_url}" if self._login_url else "with POST /identity/v3/auth/tokens"
        url = self._login_url or f"{base_url(request)}/identity/v3"
        raise ApiError(
            401,
            f"{problem}. Log in {how}.",
            headers={"WWW-Authenticate": f'Keystone uri="{url}"'},
        )

    async def _read(self, request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_bytes:
                raise ApiError(413, f"A request's body may have at most {self._max_bytes} bytes.")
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

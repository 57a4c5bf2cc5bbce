"""The three ways in to ironic: no login, HTTP basic, and a Keystone password."""

import asyncio
import base64
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx
import pydantic

from ....objects.errors import KilonovaError, Unavailable
from ....settings import SettingsError
from ....settings.sections.ironic import IronicSettings

_RENEWAL_SECONDS = 60  # how long before its end a token is replaced


@dataclass(frozen=True, slots=True)
class Access:
    """Where ironic is, and the headers that it wants."""

    endpoint: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class Login:
    """Access that never changes."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def access(self, http: httpx.AsyncClient, rejected: Access | None = None) -> Access:
        return self._access


class _Endpoint(pydantic.BaseModel):
    url: str
    interface: str
    region: str | None = None


class _Service(pydantic.BaseModel):
    type: str
    endpoints: list[_Endpoint]


class _Token(pydantic.BaseModel):
    expires_at: pydantic.AwareDatetime
    catalog: list[_Service] = []


class KeystoneLogin:
    """A token, replaced shortly before it expires, and whenever ironic rejects it."""

    def __init__(self, options: IronicSettings, clock: Callable[[], float] = time.time) -> None:
        self._options = options
        self._clock = clock
        self._url = _url(options.auth_url, "auth_url").removesuffix("/v3") + "/v3/auth/tokens"
        self._override = options.endpoint_override and _endpoint(options.endpoint_override)
        self._turn = asyncio.Lock()
        self._access: Access | None = None
        self._renew_at = 0.0

    async def access(self, http: httpx.AsyncClient, rejected: Access | None = None) -> Access:
        async with self._turn:
            if self._access is None or self._access is rejected or self._clock() >= self._renew_at:
                self._access = await self._log_in(http)
            return self._access

    async def _log_in(self, http: httpx.AsyncClient) -> Access:
        response = await http.post(self._url, json={"auth": self._request()})
        if response.is_client_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
            raise KilonovaError(
                f"Keystone at {self._url} refused the login ({response.status_code}). "
                "Check the user, password and project in [ironic]."
            )
        try:
            secret = response.headers["X-Subject-Token"]
            token = _Token.model_validate(response.json()["token"])
        except (KeyError, TypeError, ValueError):
            raise Unavailable(
                f"Keystone at {self._url} answered {response.status_code}, with no token."
            ) from None
        self._renew_at = token.expires_at.timestamp() - _RENEWAL_SECONDS
        return Access(self._override or self._look_up(token), {"X-Auth-Token": secret})

    def _request(self) -> dict[str, object]:
        options = self._options
        user = _named(
            options.user_id, options.username, options.user_domain_id, options.user_domain_name
        )
        password = {"user": user | {"password": options.password}}
        request: dict[str, object] = {"identity": {"methods": ["password"], "password": password}}
        if options.system_scope:
            request["scope"] = {"system": {"all": True}}
        elif options.project_id or options.project_name:
            domain = options.project_domain_id, options.project_domain_name
            request["scope"] = {
                "project": _named(options.project_id, options.project_name, *domain)
            }
        return request

    def _look_up(self, token: _Token) -> str:
        offered = [e for each in token.catalog if each.type == "baremetal" for e in each.endpoints]
        for interface in self._options.valid_interfaces:
            for each in offered:
                if each.interface == interface and self._options.region_name in (None, each.region):
                    return _endpoint(each.url)
        raise KilonovaError(
            "Keystone's catalog has no baremetal endpoint that fits [ironic] valid_interfaces "
            "and region_name. Change them, or set endpoint_override."
        )


def login_for(options: IronicSettings) -> Login | KeystoneLogin:
    kind = options.auth_type
    if kind in ("none", "noauth"):
        return Login(Access(_endpoint(options.endpoint_override)))
    if kind not in ("http_basic", "password", "v3password"):
        raise SettingsError(f"[ironic] auth_type must be none, http_basic or password: {kind!r}.")
    user = options.username if kind == "http_basic" else options.username or options.user_id
    if not (user and options.password):
        raise SettingsError(f"[ironic] auth_type = {kind} needs a username and a password.")
    if kind == "http_basic":
        secret = base64.b64encode(f"{user}:{options.password}".encode()).decode()
        headers = {"Authorization": f"Basic {secret}"}
        return Login(Access(_endpoint(options.endpoint_override), headers))
    return KeystoneLogin(options)


def _named(
    uuid: str | None, name: str | None, domain_id: str, domain_name: str | None
) -> dict[str, object]:
    if uuid:
        return {"id": uuid}
    return {"name": name, "domain": {"name": domain_name} if domain_name else {"id": domain_id}}


def _endpoint(text: str | None) -> str:
    return _url(text, "endpoint_override").removesuffix("/v1") + "/v1"


def _url(text: str | None, option: str) -> str:
    """Errors show these URLs, so none may hold a password."""
    try:
        url = httpx.URL(text or "")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise SettingsError(
            f"[ironic] {option} must be a URL such as https://HOST:PORT, with no login or query."
        )
    return str(url).rstrip("/")

"""The three ways to log in to ironic: not at all, by HTTP basic, and with a Keystone password."""

import asyncio
import base64
from dataclasses import dataclass, field

import httpx
from keystoneauth1 import exceptions
from keystoneauth1.access import AccessInfo
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from ....objects.errors import KilonovaError, Unavailable
from ....settings import SettingsError
from ....settings.sections.ironic import IronicSettings
from .keystone_session import session_over

_RENEWAL_SECONDS = 60  # how long before its end a token is replaced


@dataclass(frozen=True, slots=True)
class Access:
    """Where ironic is, and the headers that it wants."""

    endpoint: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class FixedLogin:
    """An endpoint and headers that never change."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def access(self, http: httpx.AsyncClient, rejected: Access | None = None) -> Access:
        return self._access


class KeystoneLogin:
    """Holds a token, and replaces it shortly before it expires or when ironic rejects it."""

    def __init__(self, options: IronicSettings) -> None:
        self._options = options
        auth_url = _url(options.auth_url, "auth_url").removesuffix("/v3") + "/v3"
        self._password = v3.Password(auth_url, **options.password_arguments())
        self._override = options.endpoint_override and _endpoint(options.endpoint_override)
        self._lock = asyncio.Lock()
        self._current: tuple[AccessInfo, Access] | None = None

    async def access(self, http: httpx.AsyncClient, rejected: Access | None = None) -> Access:
        """Return the current access, after a new login if it is ``rejected`` or nearly expired."""
        async with self._lock:
            if self._current:
                token, access = self._current
                if access is not rejected and not token.will_expire_soon(_RENEWAL_SECONDS):
                    return access
            self._current = await asyncio.to_thread(self._log_in, session_over(http))
            return self._current[1]

    def _log_in(self, session: Session) -> tuple[AccessInfo, Access]:
        # keystoneauth's own messages may quote the reply, and so a token. None is passed on.
        keystone = f"Keystone at {self._password.token_url}"
        try:
            token = self._password.get_auth_ref(session)
            if token.auth_token and token.expires:
                endpoint = self._override or self._look_up(token)
                return token, Access(endpoint, {"X-Auth-Token": token.auth_token})
        except exceptions.HttpError as error:
            status = error.http_status
            if httpx.codes.is_client_error(status) and status != httpx.codes.TOO_MANY_REQUESTS:
                raise KilonovaError(
                    f"{keystone} refused the login ({status}). "
                    "Check the user, password and project in [ironic]."
                ) from None
            raise Unavailable(f"{keystone} answered {status}, with no token.") from None
        except (exceptions.InvalidResponse, AttributeError, KeyError, TypeError, ValueError):
            pass
        raise Unavailable(f"{keystone} answered with no token.")

    def _look_up(self, token: AccessInfo) -> str:
        try:
            url = token.service_catalog.url_for(
                service_type="baremetal",
                interface=list(self._options.valid_interfaces),
                region_name=self._options.region_name,
            )
        except exceptions.EndpointNotFound:
            raise KilonovaError(
                "Keystone's catalog has no baremetal endpoint that fits [ironic] valid_interfaces "
                "and region_name. Change them, or set endpoint_override."
            ) from None
        return _endpoint(url)


def login_for(options: IronicSettings) -> FixedLogin | KeystoneLogin:
    """Return the login that ``auth_type`` names. Raises ``SettingsError``."""
    kind = options.auth_type
    if kind in ("none", "noauth"):
        return FixedLogin(Access(_endpoint(options.endpoint_override)))
    if kind not in ("http_basic", "password", "v3password"):
        raise SettingsError(f"[ironic] auth_type must be none, http_basic or password: {kind!r}.")
    user = options.username if kind == "http_basic" else options.username or options.user_id
    if not (user and options.password):
        raise SettingsError(f"[ironic] auth_type = {kind} needs a username and a password.")
    if kind == "http_basic":
        secret = base64.b64encode(f"{user}:{options.password}".encode()).decode()
        headers = {"Authorization": f"Basic {secret}"}
        return FixedLogin(Access(_endpoint(options.endpoint_override), headers))
    return KeystoneLogin(options)


def _endpoint(text: str | None) -> str:
    return _url(text, "endpoint_override").removesuffix("/v1") + "/v1"


def _url(text: str | None, option: str) -> str:
    """Check the URL in an option. Errors show these URLs, so none may hold a password."""
    try:
        url = httpx.URL(text or "")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise SettingsError(
            f"[ironic] {option} must be a URL such as https://HOST:PORT, with no login or query."
        )
    return str(url).rstrip("/")

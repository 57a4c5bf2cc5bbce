"""The client of a real Keystone. keystoneauth1 blocks, so its calls run in threads."""

import asyncio
import functools
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pydantic
from keystoneauth1 import exceptions, session
from keystoneauth1.identity import v3

from ...objects.errors import Unavailable
from ...settings import SettingsError
from ...settings.sections.keystone import KeystoneSettings
from ..common.auth import Caller

LOG = logging.getLogger(__name__)
SUBJECT_HEADER = "X-Subject-Token"

_TOKEN = re.compile(r"[!-~]{1,4096}")  # anything else is not sent to Keystone
_CHECKS_AT_ONCE, _LOGINS_AT_ONCE = 8, 2


class _Identified(pydantic.BaseModel):
    id: str


class _InDomain(_Identified):
    domain: _Identified


class _Role(pydantic.BaseModel):
    name: str


class _TokenDetails(pydantic.BaseModel):
    expires_at: pydantic.AwareDatetime
    user: _InDomain
    project: _InDomain | None = None
    domain: _Identified | None = None
    system: dict[str, bool] | None = None
    is_admin_project: bool = True
    roles: list[_Role] = []

    def caller(self) -> Caller:
        return Caller(
            self.user.id,
            self.project.id if self.project else "",
            frozenset(role.name.lower() for role in self.roles),
            user_domain_id=self.user.domain.id,
            project_domain_id=self.project.domain.id if self.project else None,
            domain_id=self.domain.id if self.domain else None,
            system_scope="all" if self.system else None,
            is_admin_project=self.is_admin_project,
        )


class Keystone:
    """Checks tokens with Keystone, and forwards users' logins to it."""

    def __init__(self, options: KeystoneSettings) -> None:
        if options.auth_section:
            raise _settings_error("auth_section is not supported. Put the login in this section")
        self._url = _url(options.auth_url, "auth_url").removesuffix("/v3") + "/v3"
        self.public_url = _url(
            options.www_authenticate_uri or options.auth_url, "www_authenticate_uri"
        )
        self._timeout = options.http_connect_timeout
        self._session = _session(options, _service_login(options, self._url))
        # Passwords are slow to check, and anyone may send one, so tokens do not queue behind them.
        self._checks = ThreadPoolExecutor(_CHECKS_AT_ONCE, "keystone")
        self._logins = ThreadPoolExecutor(_LOGINS_AT_ONCE, "keystone-login")
        self._last_problem: dict[ThreadPoolExecutor, str] = {}  # the last one logged

    async def check(self, token: str, allow_expired: bool = False) -> tuple[Caller, float] | None:
        """Return a token's caller and expiry time, or None if Keystone does not accept it."""
        if not _TOKEN.fullmatch(token):
            return None
        query = {"allow_expired": 1} if allow_expired else {}
        headers = {SUBJECT_HEADER: token}
        reply = await self._request(self._checks, "GET", headers=headers, params=query)
        if reply.status_code in (400, 404):
            return None
        if reply.status_code in (401, 403):
            raise self._unavailable(self._checks, "the service user may not check tokens")
        found = _TokenDetails.model_validate(self._token_in(reply, self._checks))
        return found.caller(), found.expires_at.timestamp()

    async def log_in(self, request: object) -> tuple[str, dict[str, Any]] | None:
        """Forward a user's login. Return the token and its details, or None if it is refused."""
        reply = await self._request(self._logins, "POST", json=request, authenticated=False)
        if reply.status_code in (400, 401, 403, 404):
            return None
        described = self._token_in(reply, self._logins)
        return reply.headers[SUBJECT_HEADER], described

    @property
    def problem(self) -> str | None:
        """Why the last check of a token failed, if it did."""
        return self._last_problem.get(self._checks)

    def close(self) -> None:
        for threads in (self._checks, self._logins):
            threads.shutdown(wait=False, cancel_futures=True)
        self._session.session.close()

    async def _request(self, threads: ThreadPoolExecutor, method: str, **more: Any) -> Any:
        request = functools.partial(
            self._session.request,
            f"{self._url}/auth/tokens?nocatalog",
            method,
            raise_exc=False,
            log=False,
            **more,
        )
        try:
            async with asyncio.timeout(self._timeout):
                return await asyncio.get_running_loop().run_in_executor(threads, request)
        except (TimeoutError, exceptions.ConnectTimeout):
            cause = f"no answer in {self._timeout:g} s"
        except exceptions.Unauthorized:
            cause = "it refuses the login in [keystone_authtoken]"
        except exceptions.SSLError:
            cause = "TLS failed; see cafile in [keystone_authtoken]"
        except exceptions.ConnectionError:
            cause = "it cannot be reached"
        except exceptions.HttpError as error:
            cause = f"it answers the service user's login with {error.http_status}"
        except (exceptions.ClientException, ValueError, KeyError):  # their text may quote a token
            cause = "it answers the service user's login with no token"
        raise self._unavailable(threads, cause)

    def _token_in(self, reply: Any, threads: ThreadPoolExecutor) -> dict[str, Any]:
        try:
            described: dict[str, Any] = reply.json()["token"]
            _TokenDetails.model_validate(described)
        except (ValueError, KeyError, TypeError):
            raise self._unavailable(
                threads, f"it answers {reply.status_code}, with no token"
            ) from None
        if self._last_problem.pop(threads, None):
            LOG.info("Keystone at %s answers again.", self._url)
        return described

    def _unavailable(self, threads: ThreadPoolExecutor, cause: str) -> Unavailable:
        """Return the error to raise, and log its cause unless that was the last one logged."""
        if self._last_problem.get(threads) != cause:
            self._last_problem[threads] = cause
            LOG.warning("Cannot use Keystone at %s: %s.", self._url, cause)
        return Unavailable("Keystone cannot be asked at the moment. The API's log says why.")


def _service_login(options: KeystoneSettings, url: str) -> v3.Auth:
    if options.auth_type == "v3applicationcredential":
        key, secret = options.application_credential_id, options.application_credential_secret
        if not (key and secret):
            raise _settings_error(
                "needs application_credential_id and application_credential_secret"
            )
        return v3.ApplicationCredential(
            url, application_credential_id=key, application_credential_secret=secret
        )
    if options.auth_type not in ("password", "v3password"):
        raise _settings_error("auth_type must be password, v3password or v3applicationcredential")
    if not (options.password and (options.username or options.user_id)):
        raise _settings_error("needs a username and a password")
    return v3.Password(url, **options.password_arguments(), include_catalog=False)


def _session(options: KeystoneSettings, login: v3.Auth) -> session.Session:
    for name in ("cafile", "certfile", "keyfile"):
        if (path := getattr(options, name)) and not path.exists():
            raise _settings_error(f"{name}, {path}, does not exist")
    certificate = str(options.certfile), str(options.keyfile or options.certfile)
    return session.Session(
        login,
        verify=not options.insecure and (str(options.cafile) if options.cafile else True),
        cert=certificate if options.certfile else None,
        timeout=options.http_connect_timeout,
        redirect=False,  # a token or a password would go wherever it led
        app_name="kilonova",
    )


def _url(text: str | None, option: str) -> str:
    """Check a URL option. It is shown in logs and headers, so it may hold no password or quote."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%+-]*)?", text or "", re.ASCII):
        raise _settings_error(
            f"{option} must be a URL such as https://HOST:5000, with no login or query"
        )
    return str(text).rstrip("/")


def _settings_error(problem: str) -> SettingsError:
    return SettingsError(f"[keystone_authtoken] {problem}.")

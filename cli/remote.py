"""A running cloud, found as the ``openstack`` CLI finds it: in clouds.yaml, or by ``OS_*``.

async with connect(arguments.os_cloud) as cloud:
    placement = await cloud.service("placement", microversion="1.39")
    providers = await placement.get("/resource_providers", name="host00000")
"""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import yaml
from keystoneauth1 import exceptions as keystone
from openstack.config import OpenStackConfig, loader
from openstack.config.cloud_region import CloudRegion
from openstack.exceptions import SDKException

from ..objects.errors import KilonovaError
from ..objects.suggestions import unknown
from ..text import printable

_TIMEOUT_SECONDS = 300  # unless the cloud's entry has an api_timeout
_LONGEST_MESSAGE = 2000


class RemoteError(KilonovaError):
    """A request to a cloud failed. ``status`` is HTTP's, or None if no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(printable(message))
        self.status = status


class NoSuchService(RemoteError):
    """The cloud's catalog does not list the service."""


@dataclass(frozen=True)
class RemoteService:
    """One REST API of a cloud. It returns parsed JSON, and a refusal raises ``RemoteError``."""

    region: CloudRegion
    kind: str
    url: str
    microversion: str | None = None

    async def get(self, path: str, /, **parameters: object) -> Any:
        """GET a path under ``url``. Parameters that are None are left out."""
        return await self.request("GET", path, parameters=parameters)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        parameters: Mapping[str, object] | None = None,
    ) -> Any:
        headers = {"Accept": "application/json"}
        if self.microversion:
            headers["OpenStack-API-Version"] = f"{self.kind} {self.microversion}"
        with _explained(f"The {self.kind} API"):
            reply = await asyncio.to_thread(
                self.region.get_session().request,
                self.url + path,
                method,
                json=body,
                params=parameters,
                headers=headers,
                raise_exc=False,
                redirect=False,  # the token would go wherever it led
                log=False,
            )
        try:
            document = orjson.loads(reply.content) if reply.content else None
        except orjson.JSONDecodeError:
            document = None
            if reply.status_code < 300:
                raise RemoteError(f"{method} {self.url}{path} did not answer in JSON.") from None
        if reply.status_code > 300:  # 300 is a list of versions
            plain = f"{method} {self.url}{path} answered {reply.status_code} {reply.reason}."
            raise RemoteError(_message(document) or plain, reply.status_code)
        return document


@dataclass(frozen=True)
class Remote:
    """A cloud that we are logged in to."""

    region: CloudRegion

    @property
    def name(self) -> str:
        return str(self.region.name)

    async def service(self, kind: str, microversion: str | None = None) -> RemoteService:
        """Find a service by its type. The entry's region, interface and overrides count."""
        region = self.region
        with _explained("The identity API"):
            url = region.get_endpoint(kind) or await asyncio.to_thread(
                region.get_session().get_endpoint,
                service_type=kind,
                interface=region.get_interface(kind),
                region_name=region.get_region_name(kind) or None,
                service_name=region.get_service_name(kind),
            )
        if not url:
            raise NoSuchService(f"The cloud {self.name!r} has no {kind} service.")
        return RemoteService(region, kind, url.rstrip("/"), microversion)


@contextlib.asynccontextmanager
async def connect(cloud: str | None = None) -> AsyncIterator[Remote]:
    """Log in. ``cloud`` is the value of ``--os-cloud``."""
    for library in ("keystoneauth", "openstack", "urllib3"):  # their failures are raised too
        logging.getLogger(library).setLevel(logging.ERROR)
    region = _find(cloud)
    with _explained("The cloud's entry"):
        session = region.get_session()
    session.timeout = session.timeout or _TIMEOUT_SECONDS
    try:
        with _explained(f"The login to the cloud {region.name!r}"):
            await asyncio.to_thread(session.get_auth_headers)
        yield Remote(region)
    finally:
        session.session.close()


def _find(cloud: str | None) -> CloudRegion:
    _check_file("OS_CLIENT_CONFIG_FILE", loader.CONFIG_FILES)
    _check_file("OS_CLIENT_SECURE_FILE", loader.SECURE_FILES)
    try:
        config = OpenStackConfig(app_name="kilonova")
        names = [name for name in config.get_cloud_names() if name != "defaults"]
        cloud = cloud or config.default_cloud
        if cloud and names and cloud not in names:
            raise RemoteError(f"{config.config_filename}: {unknown('cloud', cloud, names)}")
        if cloud not in names:
            raise RemoteError(_how_to_choose(names))
        return config.get_one(cloud)
    except (SDKException, keystone.ClientException) as error:
        raise RemoteError(f"The cloud's entry cannot be used. {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise RemoteError("clouds.yaml must map `clouds` to names, and each to settings.") from None


def _check_file(variable: str, usual: Sequence[str]) -> None:
    """Refuse a missing or broken file, which the loader would pass over to find another cloud."""
    if (path := os.environ.get(variable)) and not Path(path).is_file():
        raise RemoteError(f"{variable} names {path}, which is not a file.")
    if not (path := path or next((each for each in usual if os.access(each, os.R_OK)), None)):
        return
    try:
        (orjson.loads if path.endswith("json") else yaml.safe_load)(Path(path).read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # its text may quote the password
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise RemoteError(f"{where}: this is not valid YAML or JSON.") from None


def _how_to_choose(names: list[str]) -> str:
    if names:
        return f"Choose a cloud with --os-cloud or OS_CLOUD: {', '.join(sorted(names))}."
    return (
        "No cloud is configured. Set OS_CLIENT_CONFIG_FILE to a clouds.yaml, such as the one in "
        "the state folder of `kilonova up`, or set OS_AUTH_URL and the other OS_* variables."
    )


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    """Turn the client libraries' errors into a ``RemoteError`` that names ``what``."""
    try:
        yield
    except keystone.EndpointNotFound as error:
        raise NoSuchService(f"The catalog lacks a service: {error}.") from None
    except keystone.HttpError as error:
        raise RemoteError(f"{what} was refused: {error.message}", error.http_status) from None
    except (keystone.ClientException, SDKException) as error:
        raise RemoteError(f"{what} failed: {str(error)[:_LONGEST_MESSAGE]}") from None


def _message(document: object, depth: int = 3) -> str | None:
    """Find the message in an error's body, which each OpenStack API wraps in its own way."""
    if isinstance(document, dict):
        for key in ("message", "detail"):
            if isinstance(text := document.get(key), str):
                return text.strip()[:_LONGEST_MESSAGE]
        document = list(document.values())
    if isinstance(document, list) and depth:
        return next(filter(None, (_message(part, depth - 1) for part in document)), None)
    return None

"""Asking Neutron which segments of its routed networks a request's ports may be on."""

import asyncio
import functools
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import pydantic
from keystoneauth1 import exceptions
from keystoneauth1.adapter import Adapter
from keystoneauth1.identity import v3
from keystoneauth1.session import Session

from ...objects.errors import InvalidRequest, Unavailable
from ...objects.spec_view import NetworkRequestView
from ...settings import SettingsError
from ...settings.sections.neutron import NeutronSettings

MAX_NETWORKS = 256


class _Address(pydantic.BaseModel):
    subnet_id: str


class _Port(pydantic.BaseModel):
    network_id: str
    fixed_ips: list[_Address]


class _Subnet(pydantic.BaseModel):
    segment_id: str | None = None  # absent where Neutron has no segments at all


class Neutron:
    """Looks up the segments of routed networks. It logs in with ``[neutron]`` when first asked."""

    def __init__(self, options: NeutronSettings) -> None:
        self._options = options

    async def segments(self, networks: Sequence[NetworkRequestView]) -> tuple[frozenset[str], ...]:
        """Return, for each routed network, the segments of which a host must reach one."""
        if len(networks) > MAX_NETWORKS:
            raise InvalidRequest(
                f"RequestSpec.requested_networks: has over {MAX_NETWORKS} entries."
            )
        try:
            found = await asyncio.to_thread(lambda: {*map(self._segments_of, set(networks))})
        except (exceptions.ClientException, SettingsError, OSError) as error:
            raise Unavailable(f"Neutron cannot be asked about routed networks. {error}") from None
        except (ValueError, KeyError, TypeError):
            raise Unavailable("Neutron's answer about routed networks cannot be read.") from None
        return tuple(sorted(filter(None, found), key=sorted))

    def _segments_of(self, wanted: NetworkRequestView) -> frozenset[str]:
        network_id = wanted.network_id
        if wanted.port_id:
            port = _Port.model_validate(self._show("port", wanted.port_id))
            if port.fixed_ips:  # its address ties it to one segment
                return _segment_ids([self._show("subnet", port.fixed_ips[0].subnet_id)])
            network_id = port.network_id
        if not network_id:
            return frozenset()
        asked = {"network_id": network_id, "fields": "segment_id"}
        return _segment_ids(self._client.get("/v2.0/subnets", params=asked).json()["subnets"])

    def _show(self, kind: str, id_: str) -> Any:
        reply = self._client.get(f"/v2.0/{kind}s/{quote(id_, safe='')}", raise_exc=False)
        if reply.status_code == exceptions.NotFound.http_status:
            raise InvalidRequest(f"Neutron has no {kind} {id_[:64]}.")
        reply.raise_for_status()
        return reply.json()[kind]

    @functools.cached_property
    def _client(self) -> Adapter:
        return _client_for(self._options)


def _client_for(options: NeutronSettings) -> Adapter:
    """Return a client for Neutron, without contacting it. Raises ``SettingsError``."""
    if options.auth_type in ("password", "v3password") and options.auth_url:
        auth_url = options.auth_url.rstrip("/").removesuffix("/v3") + "/v3"
        login = v3.Password(auth_url, **options.password_arguments())
    elif options.auth_type in ("none", "noauth") and options.endpoint_override:
        login = None
    else:
        raise SettingsError(
            "[neutron] needs auth_type = password with an auth_url, "
            "or auth_type = none with an endpoint_override."
        )
    certificate = str(options.certfile) if options.certfile else None
    session = Session(
        login,
        verify=False if options.insecure else str(options.cafile or "") or True,
        cert=(certificate, str(options.keyfile))
        if certificate and options.keyfile
        else certificate,
        timeout=options.timeout,
        redirect=False,  # the password or token would be sent wherever it led
        app_name="kilonova",
    )
    return Adapter(
        session,
        service_type="network",
        interface=list(options.valid_interfaces),
        region_name=options.region_name,
        endpoint_override=options.endpoint_override,
        raise_exc=True,
    )


def _segment_ids(subnets: Sequence[object]) -> frozenset[str]:
    return frozenset(filter(None, (_Subnet.model_validate(each).segment_id for each in subnets)))

"""The fields that describe a server, which a create, an update and a rebuild have in common."""

import base64
import dataclasses
import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.servers import ServerDetails
from ...store import Store
from ...store.catalog.key_pairs import GetKeyPair
from ..common.auth import Caller
from ..common.bodies import Body, Name, Text
from ..common.microversions import Version
from .fields import Key
from .versions import Spans, check_fields, since

MAX_METADATA_ITEMS, MAX_TAGS = 1000, 50
_SPANS = {"description": since(19), "hostname": since(90)}
_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"


def _address(text: str, version: int) -> str:
    if text and ipaddress.ip_address(text).version != version:
        raise ValueError(f"must be an IPv{version} address")
    return text and str(ipaddress.ip_address(text))


def _base64(text: str) -> str:
    base64.b64decode("".join(text.split()), validate=True)
    return text


def _unique(tags: list[str]) -> list[str]:
    return sorted(set(tags))


DiskConfig = Literal["AUTO", "MANUAL"]
Metadata = Annotated[dict[Key, Text], Field(max_length=MAX_METADATA_ITEMS)]
TAG_PATTERN = r"^[^,/]{1,60}$"
Tag = Annotated[str, Field(pattern=TAG_PATTERN)]
Tags = Annotated[list[Tag], Field(max_length=MAX_TAGS), AfterValidator(_unique)]
UserData = Annotated[str, Field(max_length=65535), AfterValidator(_base64)]


class ServerFields(Body):
    """The fields that can be changed at any time. Each but ``name`` is one of ``ServerDetails``."""

    name: Name | None = None
    description: Text | None = None
    hostname: Annotated[Text, Field(pattern=rf"^{_LABEL}(\.{_LABEL})*$")] | None = None
    access_ipv4: Annotated[Text, AfterValidator(lambda text: _address(text, 4))] = Field(
        "", alias="accessIPv4"
    )
    access_ipv6: Annotated[Text, AfterValidator(lambda text: _address(text, 6))] = Field(
        "", alias="accessIPv6"
    )
    disk_config: DiskConfig = Field("MANUAL", alias="OS-DCF:diskConfig")

    def check(self, version: Version, spans: Spans) -> None:
        """Refuse what the request's microversion lacks. ``spans`` are a subclass's fields'."""
        check_fields(version, {**_SPANS, **spans}, self.model_fields_set)
        if "." in (self.hostname or "") and version < (2, 94):
            raise InvalidRequest("hostname may hold a domain only from microversion 2.94.")

    def applied_to(self, details: ServerDetails) -> ServerDetails:
        """Return a server's details, with the fields that this request gives."""
        names = {field.name for field in dataclasses.fields(details)}
        given: dict[str, Any] = {n: getattr(self, n) for n in names & self.model_fields_set}
        edited = dataclasses.replace(details, **given)
        return dataclasses.replace(
            edited, metadata=edited.metadata or {}, tags=(*(edited.tags or ()),)
        )


class BootFields(ServerFields):
    """The further fields of a create or a rebuild."""

    image: Text = Field(alias="imageRef")
    metadata: Metadata | None = None
    key_name: Text | None = None
    user_data: UserData | None = None
    # No password is set, as in a Nova whose enable_instance_password is off.
    password: Text | None = Field(None, alias="adminPass")

    async def check_key_pair(self, store: Store, caller: Caller) -> None:
        try:
            if self.key_name:
                await store.read(GetKeyPair(caller.user_id, self.key_name))
        except NotFound as error:
            raise InvalidRequest(f"Invalid key_name. {error}") from None


def default_hostname(name: str, uuid: str) -> str:
    """Return the hostname of a server that was given none."""
    label = re.sub(r"[^a-z0-9-]", "", re.sub(r"[ _.]", "-", name.lower()))[:63].strip("-")
    return label or f"server-{uuid}"

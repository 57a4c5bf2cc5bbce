"""The body of ``POST /servers``."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ..common.bodies import Body, Name, Text
from .fields import Amount, Flag
from .server_fields import BootFields, Tags
from .versions import since

MAX_AT_ONCE = 1000
SPANS = {
    "tags": since(52),
    "host": since(74),
    "hypervisor_hostname": since(74),
}


def _empty(value: object) -> object:
    if value:
        raise ValueError("is not supported, so it must be empty or left out")
    return value


Unsupported = Annotated[Any, AfterValidator(_empty)]
Count = Annotated[Amount, Field(ge=1, le=MAX_AT_ONCE)]
Hints = Annotated[
    dict[Name, Name | Annotated[list[Name], Field(max_length=1000)]], Field(max_length=32)
]


class BootDisk(Body):
    """A local disk made from the server's image. That is the default, but clients spell it out."""

    uuid: Text
    source_type: Literal["image"]
    destination_type: Literal["local"]
    boot_index: Literal[0, "0"] = 0
    delete_on_termination: Flag = True


class NewServer(BootFields):
    """The fields of a new server."""

    name: Name
    flavor: Text | Amount = Field(alias="flavorRef")
    min_count: Count = 1
    max_count: Count | None = None
    return_reservation_id: Flag = False
    tags: Tags | None = None
    availability_zone: Name | None = None
    host: Name | None = None
    hypervisor_hostname: Name | None = None
    networks: Literal["auto", "none"] | Annotated[list[Any], Field(max_length=0)] = "none"
    block_device_mapping_v2: list[BootDisk] = Field(default=[], max_length=1)
    # These are not supported, but clients send them empty when the user has not set them.
    security_groups: Unsupported = None
    config_drive: Unsupported = None
    personality: Unsupported = None
    trusted_image_certificates: Unsupported = None


class CreateServer(Body):
    """The body of a request to create servers, with its scheduler hints."""

    server: NewServer
    hints: Hints = Field(default={}, alias="os:scheduler_hints")
    legacy_hints: Hints = Field(default={}, alias="OS-SCH-HNT:scheduler_hints")

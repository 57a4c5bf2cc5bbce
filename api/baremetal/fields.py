"""The fields of a node that a caller may set, and the rules for each."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from ...objects.messages.baremetal import MAX_RESOURCE_CLASS_LENGTH, BareMetalNode
from ...providers.names import check_uuid
from ..common.bodies import Body

DOCUMENTS = ("properties", "instance_info", "driver_info", "extra")
MAX_DEPTH = 16
MAX_DOCUMENT_BYTES = 64 * 1024

_LIKE_A_UUID = re.compile(r"-*(?:[0-9a-fA-F]-*){32}")


def _usable_in_a_path(name: str) -> str:
    if name in ("detail", ".", "..") or _LIKE_A_UUID.fullmatch(name):
        raise ValueError("must not be a UUID, or a word that the API's paths use")
    return name


def _within_limits(document: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for each in inside for value in each if isinstance(value, dict | list)]
    if level:
        raise ValueError(f"must not be nested more than {MAX_DEPTH} deep")
    if len(_text(document).encode()) > MAX_DOCUMENT_BYTES:
        raise ValueError(f"must have at most {MAX_DOCUMENT_BYTES} bytes")
    return document


def _text(document: dict[str, Any]) -> str:
    return json.dumps(document, allow_nan=False, ensure_ascii=False)


Uuid = Annotated[str, AfterValidator(check_uuid)]
NodeName = Annotated[
    str, Field(max_length=255, pattern=r"^[A-Za-z0-9._~-]+$"), AfterValidator(_usable_in_a_path)
]
ResourceClass = Annotated[
    str, Field(max_length=MAX_RESOURCE_CLASS_LENGTH, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")
]
Group = Annotated[
    str, Field(max_length=255, pattern=r"^[A-Za-z0-9._-]*$"), AfterValidator(str.lower)
]
Reason = Annotated[str, Field(max_length=4096)]
Document = Annotated[dict[str, Any], AfterValidator(_within_limits)]


class Settable(Body):
    """The fields of a node that a caller may set."""

    driver: Literal["fake-hardware"]
    name: NodeName | None = None
    resource_class: ResourceClass | None = None
    conductor_group: Group = ""
    instance_uuid: Uuid | None = None
    maintenance: bool = False
    maintenance_reason: Reason | None = None
    properties: Document = Field(default_factory=dict)
    instance_info: Document = Field(default_factory=dict)
    driver_info: Document = Field(default_factory=dict)
    extra: Document = Field(default_factory=dict)

    @classmethod
    def of(cls, node: BareMetalNode) -> Self:
        """Return a stored node's fields, without validating them again."""
        values = {name: getattr(node, name) for name in cls.model_fields}
        return cls.model_construct(**values | {n: json.loads(values[n]) for n in DOCUMENTS})

    def node_fields(self) -> dict[str, object]:
        """Return the fields as a ``BareMetalNode`` holds them, with documents as JSON text."""
        values = {name: getattr(self, name) for name in Settable.model_fields}
        reason = self.maintenance_reason if self.maintenance else None
        return values | {n: _text(values[n]) for n in DOCUMENTS} | {"maintenance_reason": reason}


class NewNode(Settable):
    """The body of a request to enrol a node."""

    uuid: Uuid | None = None

"""Changing a node with a JSON Patch, which may use the three operations that ironic takes."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import jsonpatch
import jsonpointer
from pydantic import Field, ValidationError, model_validator

from ...objects.errors import Conflict, InvalidRequest
from ...objects.messages.baremetal import BareMetalNode
from ..common.bodies import Body
from ..common.errors import explain
from .fields import Settable

MAX_OPERATIONS = 256


class PatchOperation(Body):
    """One operation of a JSON Patch."""

    op: Literal["add", "replace", "remove"]
    path: Annotated[str, Field(max_length=1024, pattern=r"^(/[^/]+)+$")]
    value: Any = None

    @property
    def steps(self) -> list[str]:
        """The keys and indexes of the path, unescaped."""
        return [jsonpointer.unescape(step) for step in self.path.split("/")[1:]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps[0] not in Settable.model_fields:
            raise ValueError(f"a path must start with one of {', '.join(Settable.model_fields)}")
        if self.op != "remove" and "value" not in self.model_fields_set:
            raise ValueError(f"{self.op} needs a value")
        return self


def patched(node: BareMetalNode, operations: Sequence[PatchOperation]) -> BareMetalNode:
    """Return a node with a whole patch applied, or refuse the patch."""
    values = dict(Settable.of(node))
    try:
        for operation in operations:
            _apply(operation, values)
        # The CLI sends every value as text.
        if isinstance(text := values.get("maintenance"), str):
            values["maintenance"] = {"true": True, "false": False}.get(text.lower(), text)
        after = node.replace(**Settable.model_validate(values).node_fields())
    except ValidationError as error:
        raise InvalidRequest(explain(error)) from None
    except RecursionError:
        raise InvalidRequest("A value of the patch is nested too deeply.") from None

    if node.instance_uuid and after.instance_uuid not in (None, node.instance_uuid):
        raise Conflict(f"The node {node.uuid} has the instance {node.instance_uuid} already.")
    reclassed = node.resource_class and after.resource_class != node.resource_class
    if reclassed and node.provision_state == "active":
        raise Conflict(f"The node {node.uuid} cannot change its resource_class while it is active.")
    return after


def _apply(operation: PatchOperation, values: dict[str, Any]) -> None:
    """Apply one operation in place. jsonpatch copies its value, so the store may retry an edit."""
    try:
        path = _pointer(operation.steps, values).path
        patch = [{"op": operation.op, "path": path, "value": operation.value}]
        jsonpatch.apply_patch(values, patch, in_place=True)
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException):
        raise InvalidRequest(f"Cannot {operation.op} {operation.path!r}: no such place.") from None


def _pointer(steps: list[str], values: dict[str, Any]) -> jsonpointer.JsonPointer:
    """Spell a path as RFC 6901 demands. This API also takes a bare ~, and an index such as 01."""
    for depth, step in enumerate(steps):
        if re.fullmatch(r"0[0-9]{1,8}", step):
            holder = jsonpointer.JsonPointer.from_parts(steps[:depth]).resolve(values)
            steps[depth] = str(int(step)) if isinstance(holder, list) else step
    return jsonpointer.JsonPointer.from_parts(steps)

"""JSON Patch, with the three operations that ironic takes."""

import copy
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ...objects.errors import Conflict, InvalidRequest
from ...objects.messages.baremetal import BareMetalNode
from ..common.bodies import Body
from ..common.errors import explain
from .fields import Settable

MAX_OPERATIONS = 256


class PatchOperation(Body):
    op: Literal["add", "replace", "remove"]
    path: Annotated[str, Field(max_length=1024, pattern=r"^(/[^/]+)+$")]
    value: Any = None

    @property
    def steps(self) -> list[str]:
        return [step.replace("~1", "/").replace("~0", "~") for step in self.path.split("/")[1:]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.steps[0] not in Settable.model_fields:
            raise ValueError(f"a path must start with one of {', '.join(Settable.model_fields)}")
        if self.op != "remove" and "value" not in self.model_fields_set:
            raise ValueError(f"{self.op} needs a value")
        return self


def patched(node: BareMetalNode, operations: Sequence[PatchOperation]) -> BareMetalNode:
    values = dict(Settable.of(node))
    try:
        for operation in operations:
            _apply(operation, values)
        # The CLI sends every value as text.
        if isinstance(text := values.get("maintenance"), str):
            values["maintenance"] = {"true": True, "false": False}.get(text.lower(), text)
        after = node.but(**Settable.model_validate(values).node_fields())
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
    *parents, last = operation.steps
    holder: Any = values
    try:
        for step in parents:
            holder = holder[_key(holder, step)]
        key = _key(holder, last)
        # The store may run an edit twice, so the operation's own value must stay as it is.
        value = copy.deepcopy(operation.value)
        if operation.op == "add" and isinstance(holder, list) and int(key) <= len(holder):
            holder.insert(int(key), value)
        elif operation.op == "remove":
            del holder[key]
        elif operation.op == "replace" and isinstance(holder, dict) and key not in holder:
            raise KeyError(key)
        else:
            holder[key] = value
    except LookupError:
        raise InvalidRequest(f"Cannot {operation.op} {operation.path!r}: no such place.") from None


def _key(holder: object, step: str) -> str | int:
    if isinstance(holder, dict):
        return step
    if isinstance(holder, list) and re.fullmatch(r"-|[0-9]{1,9}", step):
        return len(holder) if step == "-" else int(step)
    raise KeyError(step)

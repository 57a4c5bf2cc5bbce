"""The provision and power states of a simulated machine.

Each action is one write, so no process is ever in the middle of one.
"""

import json
from types import MappingProxyType
from typing import Literal

from ...objects.errors import InvalidRequest
from ...objects.messages.baremetal import BareMetalNode

Action = Literal["manage", "provide", "active", "rebuild", "deleted"]
PowerAction = Literal["power on", "power off", "rebooting", "soft power off", "soft rebooting"]

_OUTCOMES = MappingProxyType(
    {
        ("enroll", "manage"): "manageable",
        ("manageable", "provide"): "available",
        ("available", "manage"): "manageable",
        ("available", "active"): "active",
        ("active", "rebuild"): "active",
        ("active", "deleted"): "available",
    }
)


def provisioned(node: BareMetalNode, action: Action) -> BareMetalNode:
    """Return a node as a provision action leaves it, or refuse if its state forbids the action."""
    state = node.provision_state
    if (outcome := _OUTCOMES.get((state, action))) is None:
        possible = " or ".join(known for start, known in _OUTCOMES if start == state)
        raise InvalidRequest(
            f'The node {node.uuid} is in "{state}", where the target can be {possible}, '
            f"and not {action}."
        )
    if outcome == "active":
        if node.maintenance:
            raise InvalidRequest(f"The node {node.uuid} cannot be deployed in maintenance.")
        if fault := deploy_fault(node):
            raise InvalidRequest(fault)
        return node.replace(provision_state=outcome, power_state="power on")
    if action == "deleted":
        node = node.replace(instance_uuid=None, instance_info="{}")
    return node.replace(provision_state=outcome, power_state="power off")


def powered(node: BareMetalNode, action: PowerAction) -> BareMetalNode:
    """Return a node as a power action leaves it."""
    return node.replace(power_state="power off" if action.endswith("off") else "power on")


def deploy_fault(node: BareMetalNode) -> str | None:
    """Return why a node cannot be deployed, or None if it can."""
    wanted = json.loads(node.instance_info).get("traits", [])
    if isinstance(wanted, list) and all(trait in node.traits for trait in wanted):
        return None
    return f"instance_info.traits must be a list of traits that the node {node.uuid} has."

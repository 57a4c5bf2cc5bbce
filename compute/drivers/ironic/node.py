"""A node as ironic describes it, and what its states mean to us."""

from typing import Any

import pydantic

# The key of instance_info that tells our servers from those that others deploy on the same ironic.
OWNER = "kilonova_host"

DEPLOYING = frozenset({"deploying", "wait call-back", "deploy hold", "deploy complete"})
NOT_DEPLOYED = frozenset({"enroll", "manageable", "available"})
CLEANING = frozenset({"cleaning", "clean wait", "clean hold", "clean failed"})


class IronicNode(pydantic.BaseModel, frozen=True):
    """The fields of an ironic node that the driver reads."""

    uuid: str
    provision_state: str
    power_state: str | None
    maintenance: bool
    last_error: str | None
    resource_class: str | None
    traits: frozenset[str]
    properties: dict[str, Any] | None
    instance_uuid: str | None
    instance_info: dict[str, Any] | None

    @property
    def ready(self) -> bool:
        """Say whether a server could be deployed on it now."""
        return (
            self.provision_state == "available"
            and self.power_state not in (None, "error")
            and not self.maintenance
            and self.instance_uuid is None
        )

    @property
    def half_built(self) -> bool:
        """Say whether a server on this node has yet to be deployed successfully."""
        return self.provision_state in {"available", "deploy failed", *DEPLOYING}

    @property
    def owner(self) -> object:
        """The host whose agent claimed the node, or None."""
        return (self.instance_info or {}).get(OWNER)

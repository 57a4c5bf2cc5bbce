"""Server groups."""

from typing import Any

from .base import SoftDeleted, Version, field, register
from .fields import Uuid


@register
class InstanceGroup(SoftDeleted):
    """Servers kept together or apart. ``policy`` supersedes the list ``policies``."""

    VERSION = "1.11"

    id: int
    uuid: Uuid
    name: str | None
    user_id: str | None
    project_id: str | None
    members: list[str] | None
    policies: list[str] | None
    hosts: list[str] | None = field(since="1.10")
    policy: str | None = field(since="1.11")
    _rules: dict[str, str] = field(since="1.11", default={})

    def __init__(
        self, context: Any = None, *, max_server_per_host: int | None = None, **values: Any
    ) -> None:
        super().__init__(context, **values)
        if max_server_per_host is not None:
            self._rules = {"max_server_per_host": str(max_server_per_host)}

    @property
    def max_server_per_host(self) -> int:
        """How many members of an anti-affinity group may share a host."""
        return int(self._rules.get("max_server_per_host", 1))

    @classmethod
    def downgrade(cls, data: dict[str, Any], target: Version) -> None:
        if target < (1, 11) and data.get("policy"):
            data["policies"] = [data["policy"]]
        super().downgrade(data, target)

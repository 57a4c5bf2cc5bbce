"""The bare metal node, as the API and the store exchange it."""

from typing import Self

from ..base import NovaObject, field, register
from ..fields import Uuid

MAX_RESOURCE_CLASS_LENGTH = 80


@register
class BareMetalNode(NovaObject):
    """A machine that takes one server. Times are in seconds since the epoch."""

    VERSION = "1.1"

    uuid: Uuid
    name: str | None
    driver: str
    conductor_group: str = field(default="")
    provision_state: str
    power_state: str | None
    maintenance: bool = field(default=False)
    maintenance_reason: str | None
    instance_uuid: Uuid | None
    traits: list[str] = field(default=[])
    # These four are free-form, so each is a JSON object as text.
    properties: str = field(default="{}")
    instance_info: str = field(default="{}")
    driver_info: str = field(default="{}")
    extra: str = field(default="{}")
    created_at: float
    updated_at: float | None
    provision_updated_at: float | None
    resource_class: str | None = field(since="1.1")

    def replace(self, **changes: object) -> Self:
        """Return a copy with some fields changed."""
        return type(self)(**self.set_fields() | changes)

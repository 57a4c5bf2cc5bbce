"""The listener for metrics and health checks."""

from pydantic import Field

from .base import PositiveSeconds, Section


class MonitoringSettings(Section):
    """Where a service answers `/metrics`, `/healthz` and `/readyz`. They need no login."""

    port: int | None = Field(
        default=None,
        ge=0,
        le=65535,
        description="The port. Unset, nothing listens; 0 is any free one.",
    )
    listen: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.")
    check_timeout: PositiveSeconds = Field(
        default=2.0, description="Seconds that a check waits for the database and the broker."
    )

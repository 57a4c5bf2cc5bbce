"""The conductor's deadlines, and how long history is kept."""

from pydantic import Field

from .base import PositiveSeconds, Section


class ConductorSettings(Section):
    """How long the conductor waits for a step, an operation, or a decision, and keeps history."""

    lease_time: PositiveSeconds = Field(
        default=30.0, description="Seconds that a step may go unanswered before it is repeated."
    )
    build_timeout: PositiveSeconds = Field(
        default=600.0, description="Seconds after which a build or move that has not ended fails."
    )
    confirm_time: PositiveSeconds = Field(
        default=86400.0, description="Seconds after which an undecided resize confirms itself."
    )
    retention_time: PositiveSeconds | None = Field(
        default=None,
        description="Seconds after which deleted servers and other old history are purged. "
        "Unset, they are kept.",
    )

"""The conductor's deadlines."""

from pydantic import Field

from .base import PositiveSeconds, Section


class ConductorSettings(Section):
    """How long the conductor waits for a step, an operation, or a decision."""

    lease_time: PositiveSeconds = Field(
        default=30.0, description="Seconds that a step may go unanswered before it is repeated."
    )
    build_timeout: PositiveSeconds = Field(
        default=600.0, description="Seconds after which a build or move that has not ended fails."
    )
    confirm_time: PositiveSeconds = Field(
        default=86400.0, description="Seconds after which an undecided resize confirms itself."
    )

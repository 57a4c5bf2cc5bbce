"""The conductor's deadlines."""

from pydantic import Field

from .section import PositiveSeconds, Section


class ConductorSettings(Section):
    """How long the conductor waits for a build."""

    lease_time: PositiveSeconds = Field(
        default=30.0, description="Seconds that a step may go unanswered before it is repeated."
    )
    build_timeout: PositiveSeconds = Field(
        default=600.0, description="Seconds after which a build that has not ended fails."
    )

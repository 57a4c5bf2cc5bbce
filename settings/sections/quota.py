"""The quotas of a project for which none is set through the API."""

from typing import Annotated

from pydantic import Field

from .base import Section

Limit = Annotated[int, Field(ge=-1, le=2**31 - 1)]


class QuotaSettings(Section):
    """Each project's limits, until the API sets others. -1 is no limit."""

    instances: Limit = Field(default=-1, description="Servers.")
    cores: Limit = Field(default=-1, description="The CPUs of all its servers.")
    ram: Limit = Field(default=-1, description="The memory of all its servers, in MB.")
    metadata_items: Limit = Field(default=-1, description="Metadata items of one server.")
    key_pairs: Limit = Field(default=-1, description="Key pairs of one user.")
    server_groups: Limit = Field(default=-1, description="Server groups.")
    server_group_members: Limit = Field(default=-1, description="Servers in one group.")

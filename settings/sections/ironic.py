"""The ironic driver's options."""

from pydantic import Field

from .base import CommaList, Count, PositiveSeconds
from .login import LoginSettings


class IronicSettings(LoginSettings):
    """The ironic driver: where the Bare Metal API is, and how to log in to it."""

    endpoint_override: str | None = Field(
        default=None, description="The API's URL. Unset, it is taken from Keystone's catalog."
    )
    auth_type: str = Field(default="none", description="`none`, `http_basic` or `password`.")
    auth_url: str | None = Field(default=None, description="Keystone's URL, for `password`.")
    region_name: str | None = Field(default=None, description="The catalog's region to use.")
    valid_interfaces: CommaList = Field(
        default=("internal", "public"), description="The catalog's interfaces to use, best first."
    )
    timeout: PositiveSeconds = Field(default=30.0, description="Seconds that a request may take.")
    api_max_retries: Count = Field(
        default=60, description="How often to ask again while a node is locked or being released."
    )
    api_retry_interval: PositiveSeconds = Field(
        default=2.0, description="The most seconds between two such tries, or two looks at a node."
    )
    conductor_group: str | None = Field(
        default=None, description="Manage only the nodes of this conductor group."
    )
    shard: str | None = Field(default=None, description="Manage only the nodes of this shard.")

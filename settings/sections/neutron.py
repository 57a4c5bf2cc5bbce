"""The options for asking Neutron about routed networks."""

from pydantic import Field

from .base import CommaList, PositiveSeconds
from .login import LoginSettings


class NeutronSettings(LoginSettings):
    """Where Neutron is, and how to log in to it. Only routed networks need it."""

    endpoint_override: str | None = Field(
        default=None, description="The API's URL. Unset, it is taken from Keystone's catalog."
    )
    auth_type: str = Field(default="none", description="`none` or `password`.")
    auth_url: str | None = Field(default=None, description="Keystone's URL, for `password`.")
    region_name: str | None = Field(default=None, description="The catalog's region to use.")
    valid_interfaces: CommaList = Field(
        default=("internal", "public"), description="The catalog's interfaces to use, best first."
    )
    timeout: PositiveSeconds = Field(default=30.0, description="Seconds that a request may take.")

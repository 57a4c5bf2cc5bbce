"""The ironic driver's options."""

from pathlib import Path

from pydantic import Field

from .base import CommaList, Count, PositiveSeconds, Section


class IronicSettings(Section):
    """The ironic driver: where the Bare Metal API is, and how to log in to it."""

    endpoint_override: str | None = Field(
        default=None, description="The API's URL. Unset, it is taken from Keystone's catalog."
    )
    auth_type: str = Field(default="none", description="`none`, `http_basic` or `password`.")
    auth_url: str | None = Field(default=None, description="Keystone's URL, for `password`.")
    username: str | None = Field(default=None, description="The user to log in as.")
    user_id: str | None = Field(default=None, description="The same, by ID.")
    password: str | None = Field(default=None, repr=False, description="The user's password.")
    user_domain_name: str | None = Field(default=None, description="The user's domain.")
    user_domain_id: str = Field(default="default", description="The same, by ID.")
    project_name: str | None = Field(default=None, description="The project to log in to.")
    project_id: str | None = Field(default=None, description="The same, by ID.")
    project_domain_name: str | None = Field(default=None, description="The project's domain.")
    project_domain_id: str = Field(default="default", description="The same, by ID.")
    system_scope: str | None = Field(
        default=None, description="`all` logs in to the system, in place of a project."
    )
    region_name: str | None = Field(default=None, description="The catalog's region to use.")
    valid_interfaces: CommaList = Field(
        default=("internal", "public"), description="The catalog's interfaces to use, best first."
    )
    cafile: Path | None = Field(default=None, description="The authorities to trust for HTTPS.")
    certfile: Path | None = Field(default=None, description="A client certificate.")
    keyfile: Path | None = Field(default=None, description="Its key.")
    insecure: bool = Field(default=False, description="Do not check the server's certificate.")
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

"""The options that the API shares with oslo.middleware and oslo.policy."""

from pydantic import Field

from .base import RepeatedList, Section


class MiddlewareSettings(Section):
    """The proxy in front of the API."""

    enable_proxy_headers_parsing: bool = Field(
        default=False,
        description="Build links from `Forwarded` and `X-Forwarded-Proto`, `-Host` and `-Prefix`.",
    )


class PolicySettings(Section):
    """Who may use the Placement API."""

    policy_file: str = Field(
        default="policy.yaml",
        description="Placement's policy file. A relative path is looked for beside the file that "
        "sets this, and then in `/etc/placement`.",
    )
    policy_dirs: RepeatedList = Field(
        default=("policy.d",), description="Folders of further policy files, found in the same way."
    )
    enforce_new_defaults: bool = Field(
        default=True, description="Turned off, as through 2024.1, an `admin` may also reshape."
    )
    enforce_scope: bool = Field(
        default=True,
        description="Turned off, as through 2024.1, a token for the system or a domain counts too.",
    )

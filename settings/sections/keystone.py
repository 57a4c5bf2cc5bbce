"""The options of ``[keystone_authtoken]``, under keystonemiddleware's names."""

from pydantic import Field

from .base import CommaList, PositiveSeconds
from .login import LoginSettings


class KeystoneSettings(LoginSettings):
    """The Keystone that checks the REST API's tokens, in place of `[kilonova_api] users`."""

    auth_url: str | None = Field(
        default=None, description="Keystone's URL. Setting it turns the built-in users off."
    )
    www_authenticate_uri: str | None = Field(
        default=None, description="Keystone's URL as clients are told it. Unset, it is `auth_url`."
    )
    auth_type: str = Field(
        default="password", description="`password`, `v3password` or `v3applicationcredential`."
    )
    auth_section: str | None = Field(
        default=None, description="Refused: the login has to be in this section."
    )
    application_credential_id: str | None = Field(
        default=None, description="The credential, for `v3applicationcredential`."
    )
    application_credential_secret: str | None = Field(
        default=None, repr=False, description="Its secret."
    )
    http_connect_timeout: PositiveSeconds = Field(
        default=10.0, le=3600, description="Seconds that a request waits for Keystone."
    )
    token_cache_time: int = Field(
        default=300,
        ge=-1,
        le=2**31 - 1,
        description="Seconds for which a good token is not checked again. -1 or 0 is no cache.",
    )
    service_token_roles: CommaList = Field(
        default=("service",),
        description="With an `X-Service-Token` of one of these roles, the user's may have expired.",
    )
    service_token_roles_required: bool = Field(
        default=False, description="An `X-Service-Token` with none of those roles is refused."
    )

    @property
    def in_use(self) -> bool:
        return bool(self.auth_url or self.auth_section)

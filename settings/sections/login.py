"""The options for logging in to Keystone, which several sections have."""

from pathlib import Path
from typing import Any

from pydantic import Field

from .base import Section


class LoginSettings(Section):
    """A service user, its scope and its TLS files, under keystoneauth's names."""

    username: str | None = Field(default=None, description="The service user to log in as.")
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
    cafile: Path | None = Field(default=None, description="The authorities to trust for HTTPS.")
    certfile: Path | None = Field(default=None, description="A client certificate.")
    keyfile: Path | None = Field(default=None, description="Its key.")
    insecure: bool = Field(default=False, description="Do not check the server's certificate.")

    def password_arguments(self) -> dict[str, Any]:
        """Return the user and the scope, as arguments for keystoneauth's ``v3.Password``."""
        user = {
            "username": self.username,
            "user_id": self.user_id,
            "password": self.password,
            "user_domain_name": self.user_domain_name,
            "user_domain_id": None if self.user_domain_name else self.user_domain_id,
        }
        if self.system_scope:
            return user | {"system_scope": "all"}
        return user | {
            "project_name": self.project_name,
            "project_id": self.project_id,
            "project_domain_name": self.project_domain_name,
            "project_domain_id": None if self.project_domain_name else self.project_domain_id,
        }

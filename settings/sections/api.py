"""The REST API's options."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from .base import PositiveCount, PositiveSeconds, RepeatedList, Section

_USER = re.compile(r"([\w.@-]{1,64}):([\w.@-]{1,64}):(admin|member)(?::(.+))?")


@dataclass(frozen=True, slots=True)
class User:
    """One of the REST API's built-in users."""

    name: str
    project: str
    is_admin: bool
    password: str | None = field(repr=False)  # None to have one generated


class ApiSettings(Section):
    """The REST API."""

    listen: str = Field(default="127.0.0.1", description="The address to listen on.")
    port: int = Field(default=8774, ge=0, le=65535, description="The port. 0 is any free one.")
    public_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^\s?#@]+$",
        description="The URL that clients reach the API by, if a proxy stands in front of it.",
    )
    placement_at_root: bool = Field(
        default=False, description="Serve Placement at `/`, as well as under `/placement`."
    )
    cert_file: Path | None = Field(
        default=None, description="A certificate chain in PEM. With it, the API speaks only TLS."
    )
    key_file: Path | None = Field(
        default=None, description="The certificate's key, unless `cert_file` holds it too."
    )
    ca_file: Path | None = Field(
        default=None, description="The authority that clouds.yaml tells clients to trust."
    )
    admin_password: str | None = Field(
        default=None, repr=False, description="The password of `admin`. Unset, one is generated."
    )
    users: RepeatedList = Field(
        default=(),
        repr=False,
        description="More users, each as `NAME:PROJECT:ROLE` or `NAME:PROJECT:ROLE:PASSWORD`. "
        "The role is `member` or `admin`. A password that is left out is generated.",
    )
    token_lifetime: PositiveSeconds = Field(
        default=3600.0, le=1e9, description="Seconds until a token expires."
    )
    max_request_body_size: PositiveCount = Field(
        default=1024 * 1024, description="The largest request body, in bytes."
    )
    max_limit: PositiveCount = Field(default=1000, description="The most items on one page.")

    @property
    def accounts(self) -> list[User]:
        """Every user, starting with ``admin``."""
        found = [User("admin", "admin", True, self.admin_password)]
        for number, entry in enumerate(self.users, 1):
            if not (match := _USER.fullmatch(entry)):
                raise ValueError(
                    f"users has an entry, number {number}, that is not NAME:PROJECT:member or "
                    "NAME:PROJECT:admin, with or without :PASSWORD (which can hold no comma)"
                )
            name, project, role, password = match.groups()
            if any(user.name == name for user in found):
                raise ValueError(f'users has a second "{name}"')
            found.append(User(name, project, role == "admin", password))
        return found

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        _ = self.accounts
        return self

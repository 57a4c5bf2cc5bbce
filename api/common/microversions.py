"""Choosing the microversion of a request."""

import re
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import microversion_parse
from fastapi import Depends, Request
from starlette.datastructures import Headers

from .errors import ApiError

HEADER = "OpenStack-API-Version"
_NUMBER = re.compile(r"([0-9]{1,6})\.([0-9]{1,6})")


class Version(NamedTuple):
    """A microversion. It compares with plain tuples: ``version >= (2, 88)``."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@dataclass(frozen=True)
class Microversions:
    """The range of microversions that one API serves, and the headers that choose one."""

    service: str  # as in "OpenStack-API-Version: compute 2.88"
    minimum: Version
    maximum: Version
    legacy_header: str | None = None  # holds the bare number
    malformed_status: int = 400

    def negotiate(self, headers: Headers) -> Version:
        """Return the version that a request asks for, or the minimum if it names none."""
        asked = self._asked_for(headers)
        if asked is None:
            return self.minimum
        if asked.lower() == "latest":
            return self.maximum
        # The library's own parser would also take "2.+5" and "2.1_0".
        if not (match := _NUMBER.fullmatch(asked)):
            message = f"invalid version string: {asked[:40]}. Send MAJOR.MINOR, or latest."
            raise ApiError(self.malformed_status, message)
        version = Version(int(match[1]), int(match[2]))
        if not self.minimum <= version <= self.maximum:
            served = f"This API serves {self.minimum} to {self.maximum}."
            raise ApiError(406, f"Unacceptable version header: {version}. {served}")
        return version

    def response_headers(self, version: Version) -> dict[str, str]:
        headers = {HEADER: f"{self.service} {version}"}
        if self.legacy_header:
            headers[self.legacy_header] = str(version)
        return headers | {"Vary": ", ".join(headers).lower()}

    def _asked_for(self, headers: Headers) -> str | None:
        if asked := microversion_parse.get_version(headers.items(), self.service):
            return asked
        # The library skips an entry that has the service but no number. Here that is an error.
        entries = ",".join(headers.getlist(HEADER)).lower().split(",")
        if self.service in map(str.strip, entries):
            return ""
        return headers.get(self.legacy_header) if self.legacy_header else None


async def _negotiated(request: Request) -> Version:
    version: Version = request.state.version
    return version


Microversion = Annotated[Version, Depends(_negotiated)]

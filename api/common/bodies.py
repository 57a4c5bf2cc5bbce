"""The types and checks for request bodies and parameters, and the format of times."""

from collections.abc import Set
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from .errors import ApiError


class Body(BaseModel):
    """The base of every request body. It refuses unknown fields, and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _printable(text: str) -> str:
    if any(ord(c) < 32 or 127 <= ord(c) < 160 for c in text) or text != text.strip():
        raise ValueError("must have no control character, and no space at either end")
    return text


Name = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_printable)]
Text = Annotated[str, Field(max_length=255)]


def timestamp(seconds: float) -> str:
    """Format a time as ISO 8601, in UTC and to the second."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def no_other_parameters(request: Request) -> None:
    """Refuse a query parameter that the handler does not take, as it would be ignored."""
    refuse_parameters(request, request.query_params.keys())


def refuse_parameters(request: Request, names: Set[str]) -> None:
    """Refuse any of these query parameters that the handler does not take."""
    if not names:
        return
    route = request.scope["route"]
    known = {each["name"] for each in (route.openapi_extra or {}).get("parameters", ())}
    waiting = [route.dependant]
    for dependant in waiting:
        known.update(parameter.alias for parameter in dependant.query_params)
        waiting.extend(dependant.dependencies)
    if unknown := names - known:
        raise ApiError(
            400,
            f'The parameter "{min(unknown)[:80]}" is not supported. '
            f"This request takes {', '.join(sorted(known)) or 'none'}.",
        )

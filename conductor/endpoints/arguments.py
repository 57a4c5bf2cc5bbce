"""Types for RPC arguments that are checked before a method sees them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ...providers.names import check_name, check_uuid
from ...rpc import Context
from ...store.records import UNKNOWN_OWNER
from ..operations.actions import Requester

MAX_SERVERS = 10_000
MAX_PROVIDERS = 100_000
_MAX_TEXT_LENGTH = 1000


def requester_of(context: Context) -> Requester:
    """Return who made a call, for the record of instance actions."""
    owner = context.project_id or UNKNOWN_OWNER, context.user_id or UNKNOWN_OWNER
    return Requester(context.request_id, *owner)


def _one_line(text: str) -> str:
    """Cut and clean free text. It is never refused, as a failure must always be reported."""
    return "".join(c if c.isprintable() else " " for c in text[:_MAX_TEXT_LENGTH])


Uuid = Annotated[str, AfterValidator(check_uuid)]
Uuids = Annotated[list[Uuid], Field(max_length=MAX_SERVERS)]
Name = Annotated[str, AfterValidator(check_name)]
Text = Annotated[str, AfterValidator(_one_line)]

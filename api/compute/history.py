"""What the lists of servers, migrations and actions share: their times, filters and pages."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Depends, Query

from ...objects.errors import InvalidRequest
from ...store.queries.paging import Condition
from ..common.paging import Pager
from .versions import Json


class Changed:
    def __init__(
        self,
        since: Annotated[datetime | None, Query(alias="changes-since")] = None,
        before: Annotated[datetime | None, Query(alias="changes-before")] = None,
    ) -> None:
        self._since, self._before = (
            each and each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in (since, before)
        )
        if self._since and self._before and self._since > self._before:
            raise InvalidRequest("changes-since may not be later than changes-before.")

    def conditions(self, updated_at: sa.Column[Any]) -> list[Condition]:
        since = [] if self._since is None else [updated_at >= self._since]
        return since + ([] if self._before is None else [updated_at <= self._before])


ChangedWhen = Annotated[Changed, Depends()]


def moment(seconds: float) -> str:
    """Migrations and actions show microseconds, and no zone."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")


def next_links(pager: Pager, markers: Sequence[str]) -> list[Json]:
    links: list[Json] = pager.page("", [{"id": marker} for marker in markers]).get("_links", [])
    return links

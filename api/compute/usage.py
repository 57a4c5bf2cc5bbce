"""``os-simple-tenant-usage``: the hours for which each project's servers existed in a period.

As in Nova, a server counts from its launch to its deletion, at the size that it has now.
"""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Request

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.servers import Status
from ...objects.primitives import Json, fields_of
from ...store.queries.paging import Window
from ...store.queries.servers import servers_during
from ...store.records import Server
from ..common.auth import AnyUser
from ..common.backend import Backend, TheBackend
from ..common.microversions import Microversion, Version
from ..common.paging import Pager, Paging
from .history import precise_timestamp

router = APIRouter(prefix="/os-simple-tenant-usage")

_TIME_FORMATS = ("%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S.%f")


@dataclass(frozen=True)
class _Report:
    """The period and the page that a request asks about."""

    backend: Backend
    version: Version
    pager: Pager
    start: float
    end: float

    async def usages(self, project_id: str | None) -> tuple[list[Json], str | None]:
        """Return each project's usage by the servers of one page, and the next page's marker.

        Below 2.40 a caller cannot ask for the next page, so the answer covers them all.
        """
        is_paged, store = self.version >= (2, 40), self.backend.store
        max_limit = self.backend.settings.kilonova_api.max_limit
        window, by_project = self.pager.window if is_paged else Window(max_limit), defaultdict(list)
        while True:
            found = await servers_during(store, project_id, self.start, self.end, window)
            for server in found.items:
                by_project[server.project_id].append(self._of_server(server))
            if is_paged or found.next_marker is None:
                return [self._of_project(*each) for each in by_project.items()], found.next_marker
            window = Window(max_limit, found.next_marker)

    def _of_project(self, project_id: str, servers: list[Json]) -> Json:
        return {
            "tenant_id": project_id,
            "start": precise_timestamp(self.start),
            "stop": precise_timestamp(self.end),
            "total_hours": sum(each["hours"] for each in servers),
            **{
                f"total_{size}_usage": sum(each[size] * each["hours"] for each in servers)
                for size in ("vcpus", "memory_mb", "local_gb")
            },
            "server_usages": servers,
        }

    def _of_server(self, server: Server) -> Json:
        flavor = fields_of(fields_of(orjson.loads(server.request_spec))["flavor"])
        is_deleted, launched = server.status is Status.DELETED, server.launch_time
        assert launched is not None
        ended = server.updated_at if is_deleted else self.backend.store.clock()
        return {
            "instance_id": server.uuid,
            "name": server.name,
            "tenant_id": server.project_id,
            "state": "terminated" if is_deleted else server.vm_state,
            "flavor": flavor.get("name") or "",
            "vcpus": flavor["vcpus"],
            "memory_mb": flavor["memory_mb"],
            "local_gb": flavor.get("root_gb", 0) + flavor.get("ephemeral_gb", 0),
            "started_at": precise_timestamp(launched),
            "ended_at": precise_timestamp(ended) if is_deleted else None,
            "uptime": int(ended - launched),
            "hours": max(0, min(ended, self.end) - max(launched, self.start)) / 3600,
        }


async def _report(
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    start: str = "",
    end: str = "",
) -> _Report:
    now = backend.store.clock()
    first, last = _seconds("start", start) if start else now, _seconds("end", end) if end else now
    if first >= last and (start or end):
        raise InvalidRequest("start must be earlier than end. Each is now by default.")
    return _Report(backend, version, pager, first, min(last, now))


def _seconds(name: str, text: str) -> float:
    for form in _TIME_FORMATS:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
    raise InvalidRequest(f"{name} must be a time in UTC with no zone, such as 2025-01-31T12:00:00.")


Report = Annotated[_Report, Depends(_report)]


@router.get("")
async def list_usage(
    request: Request, caller: AnyUser, report: Report, detailed: str = "0"
) -> Json:
    if request.scope["raw_path"].endswith(b"/"):  # it asks about one project, not about all
        raise NotFound("The project's id is missing.")
    caller.must_be_admin("see every project's usage")
    usages, marker = await report.usages(None)
    for usage in () if detailed == "1" else usages:
        del usage["server_usages"]
    return report.pager.page("tenant_usages", usages, marker)


@router.get("/{project_id}")
async def show_usage(project_id: str, caller: AnyUser, report: Report) -> Json:
    if project_id != caller.project_id:
        caller.must_be_admin("see another project's usage")
    usages, marker = await report.usages(project_id)
    links = report.pager.links("tenant_usage_links", marker)
    return {"tenant_usage": usages[0] if usages else {}, **links}

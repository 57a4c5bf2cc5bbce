"""``os-simple-tenant-usage``: the hours for which each project's servers existed in a period.

As in Nova, a server counts from its launch to its deletion, at the size that it has now.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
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
from .history import next_links, precise_timestamp, seconds_of

router = APIRouter(prefix="/os-simple-tenant-usage")


@dataclass(frozen=True)
class _Report:
    """The period and the page that a request asks about."""

    backend: Backend
    version: Version
    pager: Pager
    start: float
    end: float

    async def usages(self, project_id: str | None) -> tuple[list[Json], list[Json]]:
        """Return each project's usage by the servers of one page, and the link to the next."""
        is_paged = self.version >= (2, 40)
        window = self.pager.window if is_paged else Window()
        found = await servers_during(self.backend.store, project_id, self.start, self.end, window)
        by_project = defaultdict(list)
        for server in found:
            by_project[server.project_id].append(self._of_server(server))
        usages = [self._of_project(*each) for each in by_project.items()]
        return usages, next_links(self.pager, [s.uuid for s in found]) if is_paged else []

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
    start: datetime | None = None,
    end: datetime | None = None,
) -> _Report:
    now = backend.store.clock()
    first, last = (seconds_of(each) if each else now for each in (start, end))
    if first > last:
        raise InvalidRequest("start may not be later than end.")
    return _Report(backend, version, pager, *(min(max(0, each), now) for each in (first, last)))


Report = Annotated[_Report, Depends(_report)]


@router.get("")
async def list_usage(
    request: Request, caller: AnyUser, report: Report, detailed: bool = False
) -> Json:
    if request.scope["raw_path"].endswith(b"/"):  # it asks about one project, not about all
        raise NotFound("The project's id is missing.")
    caller.must_be_admin("see every project's usage")
    usages, links = await report.usages(None)
    for usage in () if detailed else usages:
        del usage["server_usages"]
    return {"tenant_usages": usages} | ({"tenant_usages_links": links} if links else {})


@router.get("/{project_id}")
async def show_usage(project_id: str, caller: AnyUser, report: Report) -> Json:
    if project_id != caller.project_id:
        caller.must_be_admin("see another project's usage")
    usages, links = await report.usages(project_id)
    shown: Json = {"tenant_usage": usages[0] if usages else {}}
    return shown | ({"tenant_usage_links": links} if links else {})

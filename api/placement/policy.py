"""Placement's default policy. Each rule refuses with 403, or returns."""

from collections.abc import Callable

from fastapi import Request

from ..common.auth import ADMIN, READER, SERVICE, Caller

Rule = Callable[[Caller, Request], None]


def admin_or_service(caller: Caller, request: Request) -> None:
    caller.must_have(ADMIN, SERVICE)


def service_only(caller: Caller, request: Request) -> None:
    caller.must_have(SERVICE)


def also_the_projects_reader(caller: Caller, request: Request) -> None:
    """Allow admins and services, and a reader who asks about their own project."""
    is_own = request.query_params.get("project_id") == caller.project_id
    caller.must_have(ADMIN, SERVICE, *([READER] if is_own else []))

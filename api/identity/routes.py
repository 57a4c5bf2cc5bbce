"""Version discovery, logging in, and looking up projects and users."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from ...objects.errors import NotFound
from ...objects.primitives import Json
from ...settings.sections.api import User
from ..common.auth import AnyUser, Caller
from ..common.backend import TheBackend, base_url
from ..common.bodies import Body, Text, no_other_parameters, timestamp
from ..common.errors import ApiError
from .keystone import SUBJECT_HEADER, Keystone
from .login_queue import LoginQueue
from .passwords import is_password
from .tokens import Tokens, project_id, roles_of, user_id

router = APIRouter(dependencies=[Depends(no_other_parameters)])

_DOMAIN = {"id": "default", "name": "Default"}
_CATALOG = {
    "identity": "/identity/v3",
    "compute": "/compute/v2.1",
    "image": "/image",
    "placement": "/placement",
    "baremetal": "/baremetal",
}


class Named(Body):
    """A reference by id or by name."""

    id: Text | None = None
    name: Text | None = None

    def means(self, its_id: str, its_name: str) -> bool:
        """Return whether this refers to the thing with that id and name. An id takes priority."""
        return self.id == its_id if self.id else self.name == its_name


class InDomain(Named):
    """A reference to a user or a project, which may also name its domain."""

    domain: Named | None = None

    def means(self, its_id: str, its_name: str) -> bool:
        known = self.domain is None or self.domain.means(_DOMAIN["id"], _DOMAIN["name"])
        return known and super().means(its_id, its_name)


class PasswordUser(InDomain):
    """A user and their password."""

    password: Annotated[str, Field(max_length=4096, repr=False)]


class Password(Body):
    """The arguments of the password method."""

    user: PasswordUser


class Identity(Body):
    """How the user proves who they are. Only a password is supported."""

    methods: Annotated[list[Literal["password"]], Field(min_length=1)]
    password: Password


class LoginScope(Body):
    """The project that a token is to be scoped to."""

    project: InDomain


class Auth(Body):
    """The identity and the scope of a login."""

    identity: Identity
    scope: LoginScope | None = None


class LoginRequest(Body):
    """The body of a request for a token."""

    auth: Auth


@router.get("", status_code=300)
async def list_identity_versions(request: Request) -> Json:
    return {"versions": {"values": [(await show_identity_version(request))["version"]]}}


@router.get("/v3")
async def show_identity_version(request: Request) -> Json:
    links = [{"rel": "self", "href": f"{base_url(request)}/identity/v3/"}]
    return {"version": {"id": "v3.14", "status": "stable", "links": links}}


@router.post("/v3/auth/tokens", status_code=201)
async def log_in(
    body: LoginRequest, request: Request, response: Response, backend: TheBackend
) -> Json:
    logins: LoginQueue = request.app.state.logins
    claimed, scope = body.auth.identity.password.user, body.auth.scope
    async with logins.turn(request, claimed.id or claimed.name or ""):
        if keystone := request.app.state.keystone:
            return await _log_in_to(keystone, body, request, response)
        tokens: Tokens = request.app.state.tokens
        user = next((u for key, u in tokens.users.items() if claimed.means(key, u.name)), None)
        if user is None or not await is_password(backend.store, user, claimed.password):
            raise ApiError(401, "The user name or the password is wrong.")
    if scope and not scope.project.means(project_id(user.project), user.project):
        raise ApiError(401, f'"{user.name}" belongs only to the project "{user.project}".')

    response.headers[SUBJECT_HEADER], expires_at = tokens.issue(user)
    return {
        "token": {
            "methods": ["password"],
            "issued_at": timestamp(backend.store.clock()),
            "expires_at": timestamp(expires_at),
            "user": _user(user) | {"domain": _DOMAIN},
            "project": _project(user) | {"domain": _DOMAIN},
            "roles": [{"id": role, "name": role} for role in sorted(roles_of(user))],
            "catalog": _catalog(request),
        }
    }


async def _log_in_to(
    keystone: Keystone, body: LoginRequest, request: Request, response: Response
) -> Json:
    """Log in through Keystone, and replace its catalog with this API's.

    The dashboard may talk only to this port, and Keystone's catalog leads to stock Nova.
    """
    granted = await keystone.log_in(body.model_dump(exclude_none=True))
    if granted is None:
        raise ApiError(401, "Keystone refuses this user name, password, domain or project.")
    response.headers[SUBJECT_HEADER], token = granted
    return {"token": token | {"catalog": _catalog(request, identity=keystone.public_url)}}


@router.get("/v3/projects")
async def list_projects(request: Request, caller: AnyUser, name: str | None = None) -> Json:
    projects = {user.project: _project(user) for user in _visible(request, caller)}
    return {"projects": [each for each in projects.values() if name in (None, each["name"])]}


@router.get("/v3/projects/{project}")
async def show_project(project: str, request: Request, caller: AnyUser) -> Json:
    for user in _visible(request, caller):
        if project_id(user.project) == project:
            return {"project": _project(user)}
    raise NotFound(f"There is no project {project}.")


@router.get("/v3/users")
async def list_users(request: Request, caller: AnyUser, name: str | None = None) -> Json:
    return {"users": [_user(u) for u in _visible(request, caller) if name in (None, u.name)]}


@router.get("/v3/users/{user}")
async def show_user(user: str, request: Request, caller: AnyUser) -> Json:
    for each in _visible(request, caller):
        if user_id(each.name) == user:
            return {"user": _user(each)}
    raise NotFound(f"There is no user {user}.")


def _visible(request: Request, caller: Caller) -> list[User]:
    if keystone := request.app.state.keystone:
        raise NotFound(f"Users and projects are in Keystone, at {keystone.public_url}.")
    tokens: Tokens = request.app.state.tokens
    return [user for user in tokens.users.values() if caller.may_see(project_id(user.project))]


def _user(user: User) -> Json:
    return {"id": user_id(user.name), "name": user.name, "domain_id": "default", "enabled": True}


def _project(user: User) -> Json:
    name = user.project
    return {"id": project_id(name), "name": name, "domain_id": "default", "enabled": True}


def _catalog(request: Request, **elsewhere: str) -> list[Json]:
    urls = {kind: base_url(request) + path for kind, path in _CATALOG.items()} | elsewhere
    return [_service(kind, url) for kind, url in urls.items()]


def _service(kind: str, url: str) -> Json:
    region = {"region": "RegionOne", "region_id": "RegionOne"}
    endpoints = [
        {"id": f"{kind}-{interface}", "interface": interface, "url": url, **region}
        for interface in ("public", "internal", "admin")
    ]
    return {"id": kind, "type": kind, "name": kind, "endpoints": endpoints}

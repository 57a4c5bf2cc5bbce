"""``os-quota-sets`` and ``os-quota-class-sets``: each project's limits, and the defaults."""

from collections.abc import Mapping
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Response
from pydantic import BeforeValidator, ConfigDict, Field

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ...providers.provider import MAX_AMOUNT
from ...rpc.conductor import check_upgraded
from ...store.servers.quotas import MAX_PROJECT_ID_LENGTH, UNLIMITED, ReadQuotas, SetQuotas
from ..common.auth import AnyUser, require_admin
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body
from ..common.microversions import Microversion, Version
from .fields import Flag, from_digits
from .versions import Spans, as_of, before, check_fields, since

router = APIRouter()

_GROUPS = ("server_groups", "server_group_members")
# Clients expect these too. kilonova makes none of them, so their limits are only stored.
_NETWORKS = ("fixed_ips", "floating_ips", "security_groups", "security_group_rules")
_FILES = ("injected_files", "injected_file_content_bytes", "injected_file_path_bytes")
_RESOURCES = (
    "instances",
    "cores",
    "ram",
    "metadata_items",
    "key_pairs",
    *_GROUPS,
    *_NETWORKS,
    *_FILES,
)

_SET_SPANS = dict.fromkeys(_NETWORKS, before(36)) | dict.fromkeys(_FILES, before(57))
_CLASS_SPANS = _SET_SPANS | dict.fromkeys(_NETWORKS, before(50))
_SHOWN_CLASS_SPANS = _CLASS_SPANS | dict.fromkeys(_GROUPS, since(50))
_FOR_ADMINS = [Depends(require_admin)]

Limit = Annotated[int, Field(ge=UNLIMITED, le=MAX_AMOUNT), BeforeValidator(from_digits)]
ProjectId = Annotated[str, Path(max_length=MAX_PROJECT_ID_LENGTH)]
# Nova stores other classes too, but applies none of them.
ClassName = Literal["default"]


class QuotaSet(Body):
    """New limits, by resource. With ``force``, one may be below what is in use."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Limit]

    force: Flag = False


class UpdateQuotaSet(Body):
    """The body of a request to change a project's limits."""

    quota_set: QuotaSet


class UpdateQuotaClass(Body):
    """The body of a request to change the default limits."""

    quota_class_set: dict[str, Limit]


async def _visible_project(project_id: ProjectId, caller: AnyUser, user_id: str = "") -> str:
    """Return the project in the URL. A user's limits are its project's, so ``user_id`` is moot."""
    if project_id != caller.project_id:
        caller.must_be_admin("see another project's quotas")
    return project_id


VisibleProject = Annotated[str, Depends(_visible_project)]


@router.get("/os-quota-sets/{project_id}")
async def show_quotas(project: VisibleProject, backend: TheBackend, version: Microversion) -> Json:
    return {"quota_set": {"id": project, **await _shown(backend, version, _SET_SPANS, project)}}


@router.get("/os-quota-sets/{project_id}/defaults")
async def show_default_quotas(
    project_id: ProjectId, backend: TheBackend, version: Microversion
) -> Json:
    return {"quota_set": {"id": project_id, **await _shown(backend, version, _SET_SPANS, None)}}


@router.get("/os-quota-sets/{project_id}/detail")
async def show_quotas_with_use(
    project: VisibleProject, backend: TheBackend, version: Microversion
) -> Json:
    limits, used = await backend.store.read(ReadQuotas(project, with_use=True))
    shown = {
        name: {"limit": limits.get(name, UNLIMITED), "in_use": used[name], "reserved": 0}
        for name in _RESOURCES
    }
    return {"quota_set": {"id": project, **as_of(version, _SET_SPANS, shown)}}


@router.put("/os-quota-sets/{project_id}", dependencies=_FOR_ADMINS)
async def update_quotas(
    project_id: ProjectId,
    body: UpdateQuotaSet,
    backend: TheBackend,
    version: Microversion,
    user_id: str = "",
) -> Json:
    _refuse_user(user_id)
    limits = body.quota_set.model_extra or {}
    if not body.quota_set.force:
        _, used = await backend.store.read(ReadQuotas(project_id, with_use=True))
        for name, limit in limits.items():
            if UNLIMITED < limit < used[name]:
                raise InvalidRequest(
                    f"{used[name]} {name} are in use, so a limit of {limit} needs force."
                )
    await _set(backend, version, _SET_SPANS, project_id, limits)
    return {"quota_set": await _shown(backend, version, _SET_SPANS, project_id)}


@router.delete("/os-quota-sets/{project_id}", status_code=202, dependencies=_FOR_ADMINS)
async def reset_quotas(project_id: ProjectId, backend: TheBackend, user_id: str = "") -> Response:
    _refuse_user(user_id)
    await backend.store.write(SetQuotas(project_id, None))
    return Response(status_code=202)


@router.get("/os-quota-class-sets/{name}", dependencies=_FOR_ADMINS)
async def show_quota_class(name: ClassName, backend: TheBackend, version: Microversion) -> Json:
    shown = await _shown(backend, version, _SHOWN_CLASS_SPANS, None)
    return {"quota_class_set": {"id": name, **shown}}


@router.put("/os-quota-class-sets/{name}", dependencies=_FOR_ADMINS)
async def update_quota_class(
    name: ClassName, body: UpdateQuotaClass, backend: TheBackend, version: Microversion
) -> Json:
    await _set(backend, version, _CLASS_SPANS, None, body.quota_class_set)
    return {"quota_class_set": await _shown(backend, version, _SHOWN_CLASS_SPANS, None)}


def _refuse_user(user_id: str) -> None:
    if user_id:
        raise InvalidRequest("A user has no quotas of its own. Set those of its project.")


async def _set(
    backend: Backend, version: Version, spans: Spans, project: str | None, limits: Mapping[str, int]
) -> None:
    if unknown := limits.keys() - _RESOURCES:
        known = ", ".join(_RESOURCES)
        raise InvalidRequest(f'There is no quota "{min(unknown)[:80]}". These are: {known}.')
    check_fields(version, spans, limits)
    check_upgraded(backend.levels, "Quotas cannot be set")
    await backend.store.write(SetQuotas(project, limits))


async def _shown(backend: Backend, version: Version, spans: Spans, project: str | None) -> Json:
    limits, _ = await backend.store.read(ReadQuotas(project))
    return as_of(version, spans, {name: limits.get(name, UNLIMITED) for name in _RESOURCES})

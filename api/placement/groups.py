"""Parsing the query of ``/allocation_candidates`` into request groups and their constraints."""

import re
from collections.abc import Sequence

from ...objects.errors import InvalidRequest
from ...providers.request.from_spec import MAX_GROUPS
from ...providers.request.model import Constraints, ResourceGroup, ResourceRequest
from ..common.errors import ApiError
from .call import Call
from .parameters import listed, request_group_of, trait_constraints
from .schemas import STRING, Field, ObjectSchema, optional
from .versions import Since

_GROUP_KEY = re.compile("(?:resources|required|member_of|in_tree)(.*)")
_NUMBER, _WORD = "[1-9][0-9]*", "[a-zA-Z0-9_-]{1,64}"
_NUMBERED, _NAMED = Since.NUMBERED_GROUPS, Since.NAMED_GROUPS


def _suffixed(name: str, since: Since = _NUMBERED) -> tuple[Field, Field]:
    return (
        Field(f"^{name}({_NUMBER})?$", STRING, since, until=_NAMED, is_pattern=True),
        Field(f"^{name}({_WORD})?$", STRING, _NAMED, is_pattern=True),
    )


QUERY = ObjectSchema(
    Field("resources", STRING, until=_NUMBERED),
    Field("required", STRING, Since.CANDIDATES_BY_TRAIT, until=_NUMBERED, required=False),
    Field("member_of", STRING, Since.CANDIDATES_BY_AGGREGATE, until=_NUMBERED, required=False),
    *_suffixed("resources"),
    *_suffixed("required"),
    *_suffixed("member_of"),
    *_suffixed("in_tree", Since.CANDIDATES_IN_TREE),
    optional("limit", STRING | {"pattern": "^[1-9][0-9]{0,17}$"}, Since.CANDIDATE_LIMIT),
    optional("group_policy", {"type": "string", "enum": ["none", "isolate"]}, _NUMBERED),
    optional("root_required", STRING, Since.ROOT_TRAITS),
    optional("same_subtree", STRING, Since.SAME_SUBTREE),
)


def request_of(call: Call) -> ResourceRequest:
    """Return the resource request that the query describes, or refuse an inconsistent one."""
    query = call.query(QUERY)
    root_traits = _root_traits(call, query.getlist("root_required"))
    subtrees = tuple(dict.fromkeys(map(_subtree, query.getlist("same_subtree"))))
    suffixes = dict.fromkeys(match[1] for key in query if (match := _GROUP_KEY.fullmatch(key)))
    if max(len(suffixes), len(subtrees)) > MAX_GROUPS:
        raise InvalidRequest(f"A request may have {MAX_GROUPS} groups, and as many subtrees.")
    groups = tuple(request_group_of(call, suffix) for suffix in suffixes)

    if call.has(Since.SAME_SUBTREE):
        _check_subtrees(groups, frozenset().union(*subtrees))
    else:
        _check_each_has_resources(groups)
    for group in groups:
        if contradicted := _contradicted(group.traits):
            raise InvalidRequest(
                f"required{group.suffix} both requires and forbids {listed(contradicted)}."
            )
    if "group_policy" not in query and sum(map(bool, suffixes)) > 1:
        raise InvalidRequest(
            'The "group_policy" parameter is required when specifying more than one '
            '"resources{N}" parameter. It is none, or isolate.'
        )
    isolate = query.getlist("group_policy")[:1] == ["isolate"]
    return ResourceRequest(groups, isolate, subtrees, root_traits)


def limit_of(call: Call) -> int | None:
    """Return the ``limit``, if any. If it is repeated the first counts, as for ``group_policy``."""
    return next(map(int, call.request.query_params.getlist("limit")), None)


def _root_traits(call: Call, values: Sequence[str]) -> Constraints:
    if len(values) > 1:
        message = "Query parameter 'root_required' may be specified only once."
        raise ApiError(400, message, code="query.duplicate_key")
    if values and values[0].startswith("in:"):
        raise _bad_value("root_required takes a plain list of traits, with no 'in:'.")
    constraints = trait_constraints(call, values)
    if both := listed(_contradicted(constraints)):
        raise _bad_value(
            f"Conflicting required and forbidden traits found in root_required: {both}"
        )
    return constraints


def _contradicted(constraints: Constraints) -> list[str]:
    """Return the traits that are both required and forbidden."""
    return sorted(
        name
        for any_of in constraints.required
        if any_of <= constraints.forbidden
        for name in any_of
    )


def _subtree(value: str) -> frozenset[str]:
    suffixes = frozenset(suffix.strip() for suffix in value.split(","))
    if "" in suffixes:
        raise _bad_value("Empty string (unsuffixed group) can not be specified in `same_subtree`.")
    return suffixes


def _check_subtrees(groups: Sequence[ResourceGroup], tied: frozenset[str]) -> None:
    """Check ``same_subtree``, which must name every group that has no resources."""
    if not any(group.resources for group in groups):
        message = "There must be at least one resources or resources[$S] parameter."
        raise ApiError(400, message, code="query.missing_value")
    if loose := [d.suffix for d in groups if not d.resources and d.suffix not in tied]:
        raise _bad_value(
            "Resourceless suffixed group request should be specified in `same_subtree` query "
            f"param, and these are not: {listed(map(repr, loose))}."
        )
    if unknown := sorted(tied - {group.suffix for group in groups}):
        raise _bad_value(
            f"Real suffixes should be specified in `same_subtree`: no group has {listed(unknown)}."
        )


def _check_each_has_resources(groups: Sequence[ResourceGroup]) -> None:
    if not groups:
        raise InvalidRequest(
            "At least one request group (`resources` or `resources{$S}`) is required."
        )
    empty = [group for group in groups if not group.resources]
    orphans = {
        "traits": [f"required{group.suffix}" for group in empty if group.traits.required],
        "member_of": [f"member_of{group.suffix}" for group in empty if group.aggregates],
    }
    for kind, keys in orphans.items():
        if keys:
            raise InvalidRequest(
                f"All {kind} parameters must be associated with resources. "
                f"Found the following orphaned {kind} keys: {listed(keys)}."
            )
    if empty:
        raise InvalidRequest("All request groups must specify resources.")


def _bad_value(message: str) -> ApiError:
    return ApiError(400, message, code="query.bad_value")

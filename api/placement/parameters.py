"""Parsing the parameters that select providers: resources, required, member_of and in_tree."""

import re
from collections.abc import Iterable, Sequence

from oslo_utils.uuidutils import is_uuid_like

from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...providers.provider import MAX_AMOUNT
from ...providers.request.model import Constraints, ResourceGroup
from .call import Call
from .versions import Since

_INVALID = "Invalid query string parameters"
_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,20}\s*")
_MAX_QUOTE_LENGTH = 300


def request_group_of(call: Call, suffix: str = "") -> ResourceGroup:
    """Parse the request group with a suffix. If a single parameter is repeated, the last counts."""
    query = call.request.query_params
    resources, in_tree = query.get(f"resources{suffix}"), query.get(f"in_tree{suffix}")
    traits = query.getlist(f"required{suffix}")
    return ResourceGroup(
        suffix,
        resources=() if resources is None else _resources(resources),
        traits=trait_constraints(call, traits if call.has(Since.ANY_TRAITS) else traits[-1:]),
        aggregates=_aggregate_constraints(call, f"member_of{suffix}"),
        in_tree=None if in_tree is None else _uuid(in_tree, "in_tree", "be a format of uuid"),
    )


def trait_constraints(call: Call, values: Iterable[str]) -> Constraints:
    """Parse the values of a ``required`` parameter into required and forbidden traits."""
    required: list[frozenset[str]] = []
    forbidden: set[str] = set()
    for value in values:
        names = [name.strip() for name in value.removeprefix("in:").split(",")]
        negated = {name[1:] for name in names if name.startswith("!")}
        may_forbid = call.has(Since.FORBIDDEN_TRAITS)
        if "" in names or "" in negated or (negated and not may_forbid):
            form = f"HW_CPU_X86_VMX,{'!' * may_forbid}CUSTOM_MAGIC"
            raise _bad(
                f"{_INVALID}: Expected 'required' parameter value of the form: {form}", value
            )
        if not value.startswith("in:"):
            required += [frozenset([name]) for name in names if not name.startswith("!")]
            forbidden |= negated
        elif not call.has(Since.ANY_TRAITS):
            form = "The format 'in:HW_CPU_X86_VMX,CUSTOM_MAGIC'"
            raise _bad(f"{_INVALID}: {form} only supported since microversion 1.39", value)
        elif negated:
            raise _bad(f"{_INVALID}: a list after 'in:' cannot forbid a trait", value)
        else:
            required.append(frozenset(names))
    return Constraints(tuple(dict.fromkeys(required)), frozenset(forbidden))


async def check_names(
    call: Call, groups: Sequence[ResourceGroup], *more_traits: Constraints
) -> None:
    """Refuse an unknown resource class or trait, which is more likely a typo than meant."""
    classes = (name for group in groups for name, _ in group.resources)
    if unknown := await call.shared.classes.unknown(classes):
        raise InvalidRequest(
            "Invalid resource class in resources parameter: "
            f"No such resource class {listed(unknown)}."
        )
    constraints = (*(group.traits for group in groups), *more_traits)
    traits = (name for one in constraints for name in one.forbidden.union(*one.required))
    if unknown := await call.shared.traits.unknown(traits):
        raise InvalidRequest(f"No such trait(s): {listed(unknown)}.")


def listed(names: Iterable[str]) -> str:
    """Join names for an error message, and cut them to a bounded length."""
    return ", ".join(names)[:_MAX_QUOTE_LENGTH]


def _resources(value: str) -> tuple[tuple[str, int], ...]:
    amounts = {}
    for entry in value.split(","):
        name, colon, number = entry.partition(":")
        if not colon:
            raise _bad(
                "Badly formed resources parameter. Expected resources query string parameter in "
                "form: resources=CLASS:AMOUNT,CLASS:AMOUNT",
                entry if value.strip() else "empty string",
            )
        requested = f"Requested resource {listed([name])}"
        if not _NUMBER.fullmatch(number):
            raise _bad(f"{requested} expected positive integer amount", number)
        if not 1 <= (amount := int(number.strip())) <= MAX_AMOUNT:
            bound = ">= 1" if amount < 1 else f"<= {MAX_AMOUNT}"
            raise _bad(f"{requested} requires amount {bound}", number)
        amounts[name] = amount
    return tuple(amounts.items())


def _aggregate_constraints(call: Call, key: str) -> Constraints:
    values = call.request.query_params.getlist(key)
    if len(values) > 1 and not call.has(Since.REPEATED_MEMBER_OF):
        raise InvalidRequest(f"Multiple {key} parameters are not supported before 1.24.")
    required: list[frozenset[str]] = []
    forbidden: set[str] = set()
    for value in values:
        listing = value.removeprefix("!")
        if "," in listing and not listing.startswith("in:"):
            raise _bad(
                "Multiple values for 'member_of' must be prefixed with the 'in:' or '!in:' "
                "keyword using the valid microversion",
                value,
            )
        texts = listing.removeprefix("in:").split(",")
        uuids = frozenset(_uuid(text, "member_of", "contain valid UUID(s)") for text in texts)
        if listing == value:
            required.append(uuids)
        elif call.has(Since.FORBIDDEN_AGGREGATES):
            forbidden |= uuids
        else:
            raise InvalidRequest(
                f"Forbidden {key} parameters are not supported in the specified microversion. "
                "They need 1.32."
            )
    return Constraints(tuple(required), frozenset(forbidden))


def _uuid(text: str, parameter: str, expected: str) -> str:
    if not is_uuid_like(text.strip()):
        raise _bad(f"{_INVALID}: Expected '{parameter}' parameter to {expected}", text)
    return canonical(text.strip())


def _bad(problem: str, value: str) -> InvalidRequest:
    return InvalidRequest(f"{problem}. Got: {value[:_MAX_QUOTE_LENGTH]}.")

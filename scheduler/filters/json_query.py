"""The filter for the scheduler hint ``query``: a condition in JSON on the facts about a host."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import orjson

from ...objects.errors import InvalidRequest
from ...providers import Hosts, Mask
from ..request.query import Query
from . import host_state
from .base import Compound, Filter, Reason

MAX_DEPTH = 16
MAX_TERMS = 256


def _each(holds: Callable[[Any, Any], bool]) -> Callable[[list[Any]], bool]:
    """Compare the first value with each of the others, of which there must be some."""
    return lambda values: len(values) > 1 and all(holds(values[0], v) for v in values[1:])


_OPERATORS: Mapping[str, Callable[[list[Any]], object]] = MappingProxyType(
    {
        "=": _each(operator.eq),
        "<": _each(operator.lt),
        ">": _each(operator.gt),
        "<=": _each(operator.le),
        ">=": _each(operator.ge),
        "in": lambda values: bool(values) and values[0] in values[1:],
        "not": lambda values: [not value for value in values],
        "or": any,
        "and": all,
    }
)


class JsonFilter(Compound):
    """Hosts that meet the hint ``query``, such as ``[">=", "$free_ram_mb", 1024]``."""

    reads = ("hints",)

    def parts(self, query: Query) -> Iterator[Filter]:
        if text := query.hint("query"):
            yield MeetsCondition(text)


class MeetsCondition(Filter):
    """Hosts for which one condition holds."""

    reason = Reason("hint.query", "the host does not meet the hint 'query'")

    def __init__(self, text: str) -> None:
        self._condition, self._variables = _read(text)
        self.follows_usage = any(_path(name)[0] in host_state.OF_USAGE for name in self._variables)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        columns = [host_state.values(hosts, _path(name)) for name in self._variables]
        verdicts: dict[str, bool] = {}  # many hosts have the same values, which may be lists
        passing = np.zeros(len(hosts), np.bool_)
        for row, *values in zip(range(len(hosts)), *columns, strict=True):
            if (key := repr(values)) not in verdicts:
                verdicts[key] = self._holds(dict(zip(self._variables, values, strict=True)))
            passing[row] = verdicts[key]
        return passing

    def _holds(self, variables: Mapping[str, object]) -> bool:
        try:
            result = _evaluate(self._condition, variables)
        except TypeError:  # text was compared with a number
            return False
        return any(result) if isinstance(result, list) else bool(result)


def _evaluate(term: object, variables: Mapping[str, object]) -> object:
    """Return a term's value. As in Nova, an operator does not see arguments that have none."""
    if isinstance(term, str):
        return variables.get(term, term or None)
    if not isinstance(term, list):
        return term
    values = (_evaluate(argument, variables) for argument in term[1:])
    return _OPERATORS[term[0]]([v for v in values if v is not None]) if term else True


def _path(variable: str) -> list[str]:
    return variable.removeprefix("$").split(".")


@functools.lru_cache(maxsize=256)
def _read(text: str) -> tuple[list[Any], tuple[str, ...]]:
    """Check a condition, and return it with the variables that it names."""
    try:
        condition = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"The hint 'query' is not JSON: {error}.") from None
    if not isinstance(condition, list):
        raise InvalidRequest("The hint 'query' must be a list that starts with an operator.")
    if len(terms := list(_terms(condition, MAX_DEPTH))) > MAX_TERMS:
        raise InvalidRequest(f"The hint 'query' has over {MAX_TERMS} terms.")
    variables = sorted({term for term in terms if isinstance(term, str) and term.startswith("$")})
    for name in variables:
        if _path(name)[0] in host_state.NOT_KEPT:
            raise InvalidRequest(
                f"The hint 'query' names {name[:64]!r}, which kilonova does not know of any host."
            )
    return condition, tuple(variables)


def _terms(term: object, depth: int) -> Iterator[object]:
    yield term
    if not (isinstance(term, list) and term):
        return
    if not depth:
        raise InvalidRequest(f"The hint 'query' is nested over {MAX_DEPTH} deep.")
    if not (isinstance(term[0], str) and term[0] in _OPERATORS):
        raise InvalidRequest(
            f"The hint 'query' has the operator {str(term[0])[:64]!r}. "
            f"Use one of {', '.join(_OPERATORS)}."
        )
    for argument in term[1:]:
        yield from _terms(argument, depth - 1)

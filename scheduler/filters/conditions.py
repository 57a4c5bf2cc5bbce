"""The operators that an extra spec may start with, as in ``>= 5`` or ``<or> a <or> b``."""

import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType

from ...objects.errors import InvalidRequest

_ON_NUMBERS = MappingProxyType(
    {
        "=": operator.ge,  # "at least", as in Nova
        "==": operator.eq,
        "!=": operator.ne,
        ">=": operator.ge,
        "<=": operator.le,
    }
)
_ON_TEXT: Mapping[str, Callable[[str, str], bool]] = MappingProxyType(
    {
        "s==": operator.eq,
        "s!=": operator.ne,
        "s<": operator.lt,
        "s<=": operator.le,
        "s>": operator.gt,
        "s>=": operator.ge,
        "<in>": operator.contains,
    }
)


def condition(key: str, text: str) -> Callable[[str], bool]:
    """Return the test that an extra spec's value stands for. With no operator, it is equality."""
    sign, *operands = text.split() or [""]
    if sign not in (*_ON_NUMBERS, *_ON_TEXT, "<or>", "<all-in>"):
        return lambda value: value == text
    if not operands:
        raise InvalidRequest(f"The extra spec {key[:80]!r} needs a value after {sign}.")
    if sign == "<or>":
        return lambda value: value in operands[::2]
    if sign == "<all-in>":
        return lambda value: all(operand in value for operand in operands)
    if sign in _ON_TEXT:
        return lambda value: _ON_TEXT[sign](value, operands[0])
    if (wanted := _number(operands[0])) is None:
        raise InvalidRequest(
            f"The extra spec {key[:80]!r} needs a number after {sign}, not {operands[0][:64]!r}. "
            "Text is compared with s==, s!=, s<, s<=, s> and s>=."
        )
    return lambda value: (has := _number(value)) is not None and _ON_NUMBERS[sign](has, wanted)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None

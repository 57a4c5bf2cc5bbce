"""The regular expressions of list filters. RE2 matches in a time that is linear in the text."""

from collections.abc import Callable

import re2

from ...objects.errors import InvalidRequest

_MAX_LENGTH = 1000
_MAX_INSTRUCTIONS = 5000  # each costs a step for each byte of a text, at worst


def matcher(parameter: str, pattern: str) -> Callable[[str], bool]:
    """Return a test of whether a text has a match anywhere, in either case, as on Nova's MySQL."""
    if not 0 < len(pattern) <= _MAX_LENGTH:
        raise InvalidRequest(f"{parameter} takes a pattern of 1 to {_MAX_LENGTH:,} characters.")
    options = re2.Options()
    options.case_sensitive, options.never_capture, options.log_errors = False, True, False
    options.max_mem = 2**19  # the library keeps its last 128 patterns
    try:
        compiled = re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InvalidRequest(f"{parameter} is not a valid regular expression: {cause}.") from None
    if compiled.programsize > _MAX_INSTRUCTIONS:
        raise InvalidRequest(f"{parameter} is too large a regular expression. Repeat less in it.")
    return lambda text: compiled.search(text.encode()) is not None

"""The error that every API renders in its own format, and how other errors become it."""

from collections.abc import Mapping

from fastapi.exceptions import RequestValidationError
from oslo_messaging import MessageDeliveryFailure, MessagingTimeout, RPCVersionCapError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from ...objects.errors import Conflict, KilonovaError, NotFound, NoValidHost, OverQuota, Unavailable

_STATUSES = (
    (OverQuota, 403),
    (NotFound, 404),
    (Conflict, 409),
    (NoValidHost, 400),
    (Unavailable, 503),
)
_MAX_PROBLEMS, _MAX_NAME_LENGTH = 5, 80


class ApiError(Exception):
    """An HTTP status and a message for the caller.

    ``code`` is for an API whose errors have one. ``cause`` is the error that this one was
    translated from.
    """

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
        cause: Exception | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.code, self.cause = status, message, code, cause
        self.headers = dict(headers or {})


def translate(error: Exception) -> ApiError | None:
    """Return the ``ApiError`` for an exception, or None if the exception is unexpected."""
    match error:
        case ApiError():
            return error
        case KilonovaError():
            status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 400)
            return ApiError(status, str(error), cause=error)
        case RequestValidationError():
            return ApiError(400, explain(error), cause=error)
        case HTTPException():
            return ApiError(error.status_code, error.detail, headers=error.headers, cause=error)
    if isinstance(error, MessagingTimeout | MessageDeliveryFailure | RPCVersionCapError):
        return ApiError(503, f"Another service could not be asked. {error}", cause=error)
    return None


def explain(error: RequestValidationError | ValidationError) -> str:
    """Describe a validation error by its fields. Values are left out, as one may be a password."""
    sentences = []
    for problem in error.errors()[:_MAX_PROBLEMS]:
        where = ".".join(str(part)[:_MAX_NAME_LENGTH] for part in problem["loc"])
        if problem["type"] == "json_invalid":
            sentences.append(f"The body is not valid JSON: {problem['ctx']['error']}.")
        elif problem["type"] == "extra_forbidden":
            sentences.append(f"{where} is not supported.")
        else:
            cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"Invalid {where or 'input'}: {cause}.")
    return " ".join(sentences)

"""Writing an exception as the ``failure`` of a reply, and rebuilding it from one."""

from collections.abc import Iterator
from contextlib import suppress

import orjson
from oslo_messaging import MessageDeliveryFailure, MessagingTimeout, RemoteError
from oslo_utils.strutils import mask_password

from ...objects.errors import KilonovaError
from ...objects.primitives import Json
from .envelope import encode

RPC_FAILURES = (MessagingTimeout, MessageDeliveryFailure, RemoteError)
"""The errors that mean that no reply came, or that the server failed unexpectedly."""

MAX_UNEXPECTED_TEXT = 2000


def dump_failure(error: Exception) -> str:
    """Describe an error so that both oslo.messaging and ``load_failure`` can rebuild it."""
    kind = type(error)
    failure: Json = {"class": kind.__name__, "tb": []}
    if isinstance(error, KilonovaError):
        text = str(error)
        failure["module"] = error.wire_module
        failure["kwargs"] = error.wire_kwargs()
        # A caller that lacks the class, as an older release may, takes its nearest ancestor.
        failure["kilonova_lineage"] = [_path(c) for c in kind.mro() if issubclass(c, KilonovaError)]
    else:
        text = mask_password(str(error)[:MAX_UNEXPECTED_TEXT])
        failure["module"] = kind.__module__
        failure["kwargs"] = {}
    text = text.encode(errors="replace").decode()
    return encode(failure | {"message": text, "args": [text]}, envelope=False).decode()


def load_failure(text: str) -> Exception:
    """Rebuild a KilonovaError as its own class, and anything else as a RemoteError."""
    try:
        failure = orjson.loads(text)
        message = str(failure["message"])
        if kind := _class_of(failure):
            return _rebuild(kind, message, failure.get("kwargs") or {})
        error: Exception = RemoteError(failure["class"], message, "".join(failure.get("tb") or ()))
    except (ValueError, TypeError, KeyError):
        error = RemoteError("MalformedFailure", "the reply's failure could not be read")
    return error


def _class_of(failure: Json) -> type[KilonovaError] | None:
    known = {_path(kind): kind for kind in _with_subclasses(KilonovaError)}
    for path in failure.get("kilonova_lineage", ()):
        if path in known:
            return known[path]
    wanted = (failure.get("module"), failure["class"])
    return next((k for k in known.values() if (k.wire_module, k.__name__) == wanted), None)


def _rebuild(kind: type[KilonovaError], message: str, attributes: Json) -> KilonovaError:
    with suppress(Exception):
        error = kind(message)
        if error.args == (message,):
            return error
    # This constructor wants something other than the finished text.
    error = kind.__new__(kind)
    error.args = (message,)
    vars(error).update(attributes)
    return error


def _with_subclasses(kind: type[KilonovaError]) -> Iterator[type[KilonovaError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _with_subclasses(child)


def _path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"

"""Finding the endpoint method that a request names, and converting the request's arguments."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Any, Protocol, TypeVar, get_type_hints

from oslo_messaging import NoSuchMethod, Target, UnsupportedVersion
from pydantic import TypeAdapter, ValidationError

from ..objects.errors import InvalidRequest
from ..objects.primitives import Json
from .context import Context
from .versions import is_compatible

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])

# JSON has these types itself, so "5" for 5, or 1 for true, is the sender's mistake.
_EXACT = (bool, int, float, bool | None, int | None, float | None)
_VERSION = re.compile(r"[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4})?")


class Endpoint(Protocol):
    """An object whose ``@rpc_method`` methods are served under its target."""

    @property
    def target(self) -> Target: ...


def rpc_method(method: Method) -> Method:
    """Mark ``async def name(self, context, ...)`` as callable from the bus."""
    vars(method)["rpc_signature"] = Signature(method)
    return method


class Signature:
    """Checks and converts a method's arguments, by its annotations."""

    def __init__(self, method: Callable[..., object]) -> None:
        self._method = method
        parameters = list(inspect.signature(method).parameters.values())[2:]
        self._names = [p.name for p in parameters]
        self._required = frozenset(p.name for p in parameters if p.default is p.empty)

    @cached_property
    def _validators(self) -> dict[str, Callable[[Any], Any]]:
        # Built on first use, when every annotation can be resolved.
        hints = get_type_hints(self._method, include_extras=True)
        return {name: _validator(hints.get(name, Any)) for name in self._names}

    def convert(self, args: Json) -> Json:
        """Return the arguments as their annotated types, or raise TypeError or InvalidRequest."""
        validators = self._validators
        method = self._method.__name__
        if not self._required <= args.keys():
            missing = min(self._required - args.keys())
            raise TypeError(f"{method}() is missing the required argument {missing!r}")
        converted = {}
        for name, value in args.items():
            if name not in validators:
                raise TypeError(f"{method}() got an unexpected keyword argument {name[:60]!r}")
            try:
                converted[name] = validators[name](value)
            except ValidationError as error:
                # pydantic's own text quotes the value, which may be a secret.
                first = error.errors(include_input=False, include_url=False)[0]
                place = ".".join(str(part)[:60] for part in (name, *first["loc"]))
                raise InvalidRequest(f"{method}: argument {place!r}: {first['msg']}") from None
        return converted


def _validator(annotation: Any) -> Callable[[Any], Any]:
    config: Any = {"strict": True} if annotation in _EXACT else None
    return TypeAdapter(annotation, config=config).validator.validate_python


class BaseApi:
    """The methods that every Nova service answers."""

    target = Target(namespace="baseapi", version="1.1")

    def __init__(self, service: str) -> None:
        self._service = service

    @rpc_method
    async def ping(self, context: Context, arg: Any) -> Json:
        return {"service": self._service, "arg": arg}

    @rpc_method
    async def get_backdoor_port(self, context: Context) -> None:
        """Answer None, as Nova does when it has no debugging port open."""


def bind(
    endpoints: Iterable[Endpoint], request: Json
) -> tuple[Callable[..., Awaitable[Any]], Json]:
    """Return the method that a request names, and its converted arguments."""
    name, args = request.get("method"), request.get("args", {})
    version, namespace = request.get("version") or "1.0", request.get("namespace")
    if not isinstance(name, str) or len(name) > 255 or not name.isprintable():
        raise InvalidRequest("the message's 'method' must be the name of a method")
    if not isinstance(args, dict):
        raise InvalidRequest("the message's 'args' must be a JSON object")
    if not isinstance(version, str) or not _VERSION.fullmatch(version):
        raise UnsupportedVersion(ascii(version)[:40], method=name)

    version_is_served = False
    for endpoint in endpoints:
        target = endpoint.target
        if target.namespace == namespace and is_compatible(target.version or "1.0", version):
            version_is_served = True
            # Looking on the class runs no property of the endpoint's.
            if signature := getattr(getattr(type(endpoint), name, None), "rpc_signature", None):
                return getattr(endpoint, name), signature.convert(args)
    raise NoSuchMethod(name) if version_is_served else UnsupportedVersion(version, method=name)

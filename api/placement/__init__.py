"""The Placement API. Error messages keep the phrases that Placement's clients match on.

Each resource has a module of handlers, and ``providers`` is a good one to start with. A handler is
declared through ``routes``, takes a ``call.Call``, and checks its input against ``schemas``.
``versions`` lists what each microversion added, and ``rules`` who may use each route.
``dispatch`` takes a request to its handler.
"""

import contextlib

from fastapi import APIRouter

from ..common.mount import Api
from . import (
    aggregates,
    allocations,
    candidates,
    inventories,
    providers,
    reshaper,
    resource_classes,
    root,
    traits,
    usages,
)
from .call import PREFIX, SharedState
from .dispatch import Dispatcher
from .errors import render_error
from .versions import MICROVERSIONS

__all__ = ["API", "Dispatcher"]

_RESOURCES = (
    root,
    candidates,
    allocations,
    providers,
    inventories,
    aggregates,
    traits,
    resource_classes,
    usages,
    reshaper,
)

API = Api(
    PREFIX,
    APIRouter(routes=[route for each in _RESOURCES for route in each.route.router.routes]),
    render_error,
    MICROVERSIONS,
    lifespan=lambda backend: contextlib.nullcontext(SharedState(backend)),
)

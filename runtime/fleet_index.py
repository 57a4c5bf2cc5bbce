"""A fleet file as a scheduler would see it, without running a service."""

import tempfile

from ..fleet import Fleet
from ..fleet.enrolment.enrol import enrol
from ..providers.index.index import Index
from ..settings import Settings
from ..store import open_store
from .progress import progress


async def index_of(fleet: Fleet) -> Index:
    """Enrol the fleet in a temporary store, as ``up`` would, and return its index."""
    index = Index()
    with tempfile.TemporaryDirectory(prefix="kilonova-simulate-") as folder:
        settings = Settings.model_validate({"default": {"state_path": folder}})
        async with open_store(settings, migrate=True) as store:
            with progress("Enrolling hosts", len(fleet.hosts)) as advance:
                await enrol(store, fleet, advance)
            index.apply(await store.feed.changes_since(index.revision))
    index.set_silent(frozenset(host.service_uuid for host in fleet.hosts if host.down))
    return index

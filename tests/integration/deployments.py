"""The harness's deployment, with a tenant that can also read its database."""

import contextlib

from kilonova.rpc import open_transport
from kilonova.settings import load_settings
from kilonova.store import open_store
from kilonova.testing import deployment

from tests.support.clouds import Tenant


class Deployment(deployment.Deployment):
    @contextlib.asynccontextmanager
    async def tenant(self):
        settings = load_settings([self.config])
        async with open_store(settings) as store, open_transport(settings) as transport:
            yield Tenant(settings, transport, store)

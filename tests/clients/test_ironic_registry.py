"""kilonova's Bare Metal API on the database servers, with two APIs that share nothing else."""

import asyncio
import contextlib
from collections import Counter

from tests.functional.api.test_baremetal import NODES, VERSION, enrol, names, patch, show
from tests.support.api import api_of
from tests.support.clouds import cloud_of, new_uuid


async def test_two_apis_on_one_database_agree(tmp_path, database_url):
    async with contextlib.AsyncExitStack() as stack:
        clients = []
        for name in ("first", "second"):
            running = cloud_of(tmp_path, only=(), database={"connection": database_url})
            api = await stack.enter_async_context(api_of(await stack.enter_async_context(running)))
            api.admin.headers[VERSION] = "1.46"
            await enrol(api.admin, name, resource_class="金" * 80 if clients else None)
            clients.append(api.admin)
        racers = clients * 10

        claims = (patch(each, "first", "/instance_uuid", new_uuid()) for each in racers)
        assert Counter(r.status_code for r in await asyncio.gather(*claims)) == {200: 1, 409: 19}
        await asyncio.gather(
            *(each.put(f"{NODES}/first/traits/CUSTOM_{n}") for n, each in enumerate(racers))
        )
        assert len((await show(clients[0], "first"))["traits"]) == 20

        await clients[0].put(f"{NODES}/second/maintenance")
        for key in ("id", "name", "resource_class", "maintenance", "updated_at"):
            assert await names(clients[1], f"sort_key={key}&limit=1") == ["first", "second"]

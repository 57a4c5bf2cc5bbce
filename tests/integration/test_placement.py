"""The Placement API from several processes, on each database server."""

import asyncio
import contextlib
import re
import secrets
from collections import Counter

import httpx
from kilonova.testing import all_ready

from tests.integration.deployments import Deployment
from tests.placement.operators import Operator
from tests.support.api import log_in

PROCESSES = 3


@contextlib.asynccontextmanager
async def operators_of(services, transport_url, database_url):
    """Yield an admin of each API process."""
    password = secrets.token_hex()
    deployment = Deployment(
        services,
        transport_url,
        database_url,
        DEFAULT={"state_path": services.folder},
        kilonova_api={"port": 0, "admin_password": password},
    )
    deployment.sync()
    processes = all_ready(*(deployment.start("api", wait=False) for _ in range(PROCESSES)))
    async with contextlib.AsyncExitStack() as stack:
        operators = []
        for process in processes:
            url = re.search(r"^ready.*(http://[\d.:]+)", process.output(), re.MULTILINE)[1]
            client = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False)
            await stack.enter_async_context(client)
            operators.append(Operator(await log_in(client, "admin", password)))
        yield operators


async def test_processes_race_for_slots_and_agree_on_the_outcome(
    services, transport_url, database_url
):
    async with operators_of(services, transport_url, database_url) as operators:
        created = await asyncio.gather(
            *(one.send("PUT", "/resource_classes/CUSTOM_SLOT") for one in operators)
        )
        assert sorted(reply.status_code for reply in created) == [201, 204, 204]
        rack = await operators[0].provider("стойка 🗄", CUSTOM_SLOT=100)

        replies = await asyncio.gather(
            *(operators[n % PROCESSES].claim({rack: {"CUSTOM_SLOT": 1}}) for n in range(200))
        )

        assert Counter(reply.status_code for reply in replies) == {204: 100, 409: 100}
        for one in operators:
            usages = await one.ok("GET", f"/resource_providers/{rack}/usages")
            assert usages == {"resource_provider_generation": 101, "usages": {"CUSTOM_SLOT": 100}}
            held = await one.ok("GET", f"/resource_providers/{rack}/allocations")
            assert (held["resource_provider_generation"], len(held["allocations"])) == (101, 100)
            by_type = (await one.ok("GET", "/usages?project_id=project"))["usages"]
            assert by_type == {"INSTANCE": {"CUSTOM_SLOT": 100, "consumer_count": 100}}

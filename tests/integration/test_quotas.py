"""Quotas and the lists of servers on each database, as their SQL reads JSON and patterns."""

import asyncio

from kilonova.conductor.operations.build import OpenBuild
from kilonova.conductor.operations.steps import OperationLimits
from kilonova.objects import SerializedSpec
from kilonova.objects.errors import OverQuota
from kilonova.objects.messages.servers import ServerDetails, Status
from kilonova.store import open_store
from kilonova.store.records import Server
from kilonova.store.servers.quotas import ReadQuotas, SetQuotas

from tests.support.clouds import flavor, group, new_uuid, settings_for, spec


async def test_racing_conductors_cannot_pass_a_quota(any_database_url, tmp_path):
    settings = settings_for(tmp_path, database={"connection": any_database_url})
    limits, details = OperationLimits.of(settings), ServerDetails(tags=("ü",))
    specs = [spec(flavor(2)), spec(flavor(2), instance_group=group("affinity"))]

    def build(n):
        stored = SerializedSpec.of(specs[n % 2]).to_json()
        server = Server(new_uuid(), f"web-{n}", "project", "user", Status.BUILD, stored, 0, 0)
        return OpenBuild(limits, new_uuid(), [server], details=details)

    async with open_store(settings, migrate=True) as one, open_store(settings) as other:
        await one.write(SetQuotas("project", {"cores": 15}))
        writes = [store.write(build(n)) for n, store in enumerate([one, one, other, other] * 3)]
        outcomes = await asyncio.gather(*writes, return_exceptions=True)
        assert [type(each) for each in outcomes].count(OverQuota) == 5
        _, used = await one.read(ReadQuotas("project", with_use=True))
        assert (used["instances"], used["cores"], used["ram"]) == (7, 14, 7 * 512)

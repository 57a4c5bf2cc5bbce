"""Deleting a server group, on each database."""

from kilonova.objects import InstanceGroup
from kilonova.store import schema
from kilonova.store.catalog.items import GROUPS, Add, GroupRecord
from kilonova.store.catalog.server_groups import delete_group

from tests.support import moving
from tests.support.clouds import cloud_of, host, new_uuid


async def test_deleted_group_frees_a_server_in_the_middle_of_a_move(tmp_path, any_database_url):
    database = {"connection": any_database_url}
    async with cloud_of(tmp_path, host("a"), host("b"), database=database) as cloud:
        apart = InstanceGroup(uuid=new_uuid(), policy="anti-affinity")
        await cloud.store.write(Add(GROUPS, GroupRecord(apart.uuid, "g", "p", "u", apart.policy)))
        server = await moving.built_on(cloud, "a", group=apart)
        await moving.begin(cloud, "migrate", server)
        await moving.rest(cloud, server)
        await delete_group(cloud.store, apart.uuid)
        await moving.decide(cloud, server, keep=False)
        assert [row.group_uuid for row in await cloud.rows(schema.consumers.select())] == [None]
        assert await cloud.rows(GROUPS.table.select()) == []

"""Lists on the database servers: the same answers as on SQLite."""

import pytest

from tests.functional.api import test_lists as lists
from tests.support.api import api_of
from tests.support.clouds import cloud_of


@pytest.mark.slow
async def test_lists_give_the_same_answers_on_every_server(tmp_path, any_server_url, monkeypatch):
    starting = cloud_of(tmp_path, *lists.HOSTS, database={"connection": any_server_url})
    async with starting as cloud, api_of(cloud) as api:
        await lists.check_catalog_lists(api)
        await lists.check_server_lists(api)
        await lists.check_pages_end_at_their_bytes(api, monkeypatch)

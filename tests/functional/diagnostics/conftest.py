import contextlib

import pytest

from tests.support.api import api_of

FLAVORS = {
    "small": {"VCPU": 1, "MEMORY_MB": 1024, "DISK_GB": 10},
    "large": {"VCPU": 4, "MEMORY_MB": 10240, "DISK_GB": 10},
}


class Asker:
    def __init__(self, api):
        self.api, self.cloud = api, api.cloud

    async def reply(self, path, body=None, **parameters):
        method, url = "GET" if body is None else "POST", f"/kilonova/v1{path}"
        return await self.api.admin.request(method, url, json=body, params=parameters)

    async def __call__(self, path, body=None, **parameters):
        reply = await self.reply(path, body, **parameters)
        assert reply.status_code == 200, reply.text
        return reply.json()

    async def refusal(self, path, body=None, **parameters):
        reply = await self.reply(path, body, **parameters)
        assert 400 <= reply.status_code < 500, reply.text
        return reply.json()["error"]["message"]

    async def add_flavor(self, name, vcpus=1, ram=1024, disk=10, specs=None):
        flavors, client = "/compute/v2.1/flavors", self.api.admin
        size = {"id": name, "name": name, "vcpus": vcpus, "ram": ram, "disk": disk}
        (await client.post(flavors, json={"flavor": size})).raise_for_status()
        if specs:
            added = await client.post(
                f"{flavors}/{name}/os-extra_specs", json={"extra_specs": specs}
            )
            added.raise_for_status()


@pytest.fixture
async def asking(start):
    """`ask = await asking(host("a"), ...)` runs a cloud with the flavors small and large."""
    async with contextlib.AsyncExitStack() as stack:

        async def asking(*hosts, fleet=None, **more):
            cloud = await start(*hosts, fleet={"flavors": FLAVORS, **(fleet or {})}, **more)
            ask = Asker(await stack.enter_async_context(api_of(cloud)))
            for name, size in FLAVORS.items():
                await ask.add_flavor(name, *size.values())
            return ask

        yield asking

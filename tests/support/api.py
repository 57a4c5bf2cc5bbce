"""Logged-in HTTP clients of the APIs, on a cloud in this process. No port is opened.

    async def test_something(start):
        async with api_of(await start(host("a"))) as api:
            await api.admin.get("/compute/v2.1/servers", headers=at("compute 2.88"))

In tests/functional/api, the fixture ``serve`` does both: ``api = await serve(host("a"))``.
"""

import contextlib
from dataclasses import dataclass

import httpx
from fastapi import FastAPI
from kilonova.api.app import open_app
from kilonova.api.common.backend import Backend
from kilonova.api.default_catalog import default_catalog
from kilonova.api.identity.passwords import enrol_users

URL = "http://kilonova.test"
USERS = ("alice:research:member", "bob:sales:member")


def at(version):
    return {"OpenStack-API-Version": version}


def login_body(username, password, project=None):
    user = {"name": username, "password": password, "domain": {"id": "default"}}
    scope = {"scope": {"project": {"name": project}}} if project else {}
    return {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, **scope}}


async def log_in(client, username, password):
    reply = await client.post("/identity/v3/auth/tokens", json=login_body(username, password))
    assert reply.status_code == 201, reply.text
    client.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]
    client.project_id = reply.json()["token"]["project"]["id"]
    return client


@dataclass
class Served:
    cloud: object
    app: FastAPI
    credentials: list  # the admin's first
    anonymous: httpx.AsyncClient
    admin: httpx.AsyncClient
    member: httpx.AsyncClient
    stranger: httpx.AsyncClient  # a member of another project


@contextlib.asynccontextmanager
async def api_of(cloud):
    """``cloud`` has ``settings``, ``store`` and ``transport``, as a Tenant does."""
    options = cloud.settings.kilonova_api.model_copy(update={"users": USERS})
    settings = cloud.settings.model_copy(update={"kilonova_api": options})
    backend = Backend.of(settings, cloud.store, cloud.transport)
    await default_catalog(cloud.store)
    credentials = await enrol_users(backend, "tests", {})
    async with open_app(backend) as app, contextlib.AsyncExitStack() as stack:
        anonymous, *clients = [
            await stack.enter_async_context(
                httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=URL)
            )
            for _ in range(4)
        ]
        for client, user in zip(clients, credentials, strict=True):
            await log_in(client, user.username, user.password)
        yield Served(cloud, app, credentials, anonymous, *clients)

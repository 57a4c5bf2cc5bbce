"""Short ways to call the Compute API."""

from kilonova.api.default_catalog import IMAGE_ID

from tests.support.api import at


async def call(client, method, path, body=None, version="2.88", expect=None):
    """Return the reply's JSON. Unless a status is expected, the call must succeed."""
    url = path if path.startswith("http") else f"/compute/v2.1{path}"
    reply = await client.request(method, url, json=body, headers=at(f"compute {version}"))
    assert reply.status_code == expect if expect else reply.is_success, reply.text
    return reply.json() if reply.content else None


async def get(client, path, version="2.88"):
    """Return what is under the reply's first key."""
    return next(iter((await call(client, "GET", path, version=version)).values()))


async def refusal(client, method, path, body=None, status=400, version="2.88"):
    (error,) = (await call(client, method, path, body, version, status)).values()
    assert error["code"] == status
    return error["message"]


def server_body(hints=None, **fields):
    server = {"name": "web", "flavorRef": "1", "imageRef": IMAGE_ID, "networks": "auto", **fields}
    return {"server": server} | ({"os:scheduler_hints": hints} if hints else {})


async def build(api, client=None, **fields):
    """Create servers, wait for the first, and return it as its creator sees it."""
    client = client or api.admin
    uuid = (await call(client, "POST", "/servers", server_body(**fields)))["server"]["id"]
    await api.cloud.settle([uuid])
    return await get(client, f"/servers/{uuid}")


async def pages(client, path, name, version="2.88"):
    found = []
    while path:
        page = await call(client, "GET", path, version=version)
        found.append(page[name])
        path = page.get(f"{name}_links", [{}])[0].get("href")
    return found


async def aggregate(api, name, *hosts, **more):
    """Create an aggregate of some hosts, and return its path."""
    created = await call(api.admin, "POST", "/os-aggregates", {"aggregate": {"name": name, **more}})
    path = f"/os-aggregates/{created['aggregate']['id']}"
    for each in hosts:
        await call(api.admin, "POST", f"{path}/action", {"add_host": {"host": each}})
    return path

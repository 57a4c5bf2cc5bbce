"""Each list's filters, bounds and orders. The right answers are those of Nova 34 on MySQL."""

from urllib.parse import quote

import sqlalchemy as sa
from kilonova.api.default_catalog import IMAGE_ID
from kilonova.store.catalog.items import IMAGES, Add, ImageRecord
from kilonova.store.queries import listing

from tests.functional.api.compute import build, call, get, pages, refusal, server_body
from tests.functional.api.test_lifecycle import KEY, act
from tests.support.clouds import host, new_uuid

HOSTS = host("east-1", zone="east"), host("west-1", zone="west")
EVERY = "web-1 db-1 Cache(old) big"


async def names(client, path, version="2.87"):
    """Return the names in a list, in order. Some are read again, in pages of one."""
    found = [each["name"] for each in await get(client, path, version)]
    if len(found) == 2 or "sort" in path:
        one_by_one = await pages(client, f"{path}&limit=1", path[1:].partition("?")[0], version)
        assert [each["name"] for page in one_by_one for each in page] == found, path
    return " ".join(found)


async def four_servers(api):
    """Build them so that a list has them as ``EVERY`` does, with a fifth that is deleted."""
    await call(api.admin, "POST", "/os-keypairs", {"keypair": {"name": "k", "public_key": KEY}})
    await api.cloud.delete((await build(api, name="gone"))["id"])
    big = {"name": "big", "vcpus": 99, "ram": 1, "disk": 1, "id": "big"}
    await call(api.admin, "POST", "/flavors", {"flavor": big})
    await build(api, name="big", flavorRef="big", availability_zone="west")
    await build(api, name="Cache(old)", host="west-1", tags=['x"a'], accessIPv4="10.0.0.1")
    db = await build(api, name="db-1", host="east-1", key_name="k", description="The ☁ one")
    await act(api, api.admin, db, "os-stop")
    web = await build(api, name="web-1", host="east-1", tags=["a"], flavorRef="2")
    return await act(api, api.admin, web, "lock")


async def check_server_lists(api):
    web = await four_servers(api)
    address = web["addresses"]["public"][0]["addr"]
    for query, expected in {
        "name=web-[0-9]": "web-1",
        "name=^(web|db)-1$": "web-1 db-1",
        r"name=^\w{2}-\d$": "db-1",
        "name=CACHE": "Cache(old)",
        "name=Cache(old)": "Cache(old)",
        "name=b_1": "",
        "name=db&name=web": "web-1",
        "display_name=^b": "big",
        "description=e ☁": "db-1",
        "display_description=.*": "db-1",
        "availability_zone=^w": "Cache(old) big",
        "host=EAST-1": "web-1 db-1",
        "host=east": "",
        "node=east": "web-1 db-1",
        "hostname=^cacheold$": "Cache(old)",
        "key_name=k": "db-1",
        "locked=yes": "web-1",
        "locked=0&locked_by=.": "",
        "vm_state=stopped": "db-1",
        "vm_state=stopped&status=ERROR": "big",
        "task_state=spawning": "",
        "power_state=4": "db-1",
        "launch_index=0&progress=0&auto_disk_config=0&kernel_id=^$": EVERY,
        "config_drive=True": "",
        "root_device_name=.*": "",
        "access_ip_v4=^10": "Cache(old)",
        f"ip=^{address}$": "web-1",
        f"ip6={address}": "",
        f"reservation_id={web['OS-EXT-SRV-ATTR:reservation_id'][2:]}": "web-1",
        f"created_at={web['created'][:-1].replace('T', ' ')}&name=web": "web-1",
        "launched_at=^2": "web-1 db-1 Cache(old)",
        "terminated_at=^2&deleted=1": "gone",
        "tags=a": "web-1",
        "not-tags-any=a,b": "db-1 Cache(old) big",
        "flavor=2": "web-1",
        f"image_ref={IMAGE_ID}": EVERY,
        "all_tenants&project_id=": "",
        "status=deleted&deleted=false": "gone",
        "status=DELETED&status=ACTIVE": "web-1 Cache(old)",
        "status=ACTIV&status=SHUTOFF": "db-1",
        "deleted=perhaps": EVERY,
        "changes-since=1970-01-01": f"{EVERY} gone",
        "changes-since=1970-01-01&deleted=false": EVERY,
        f"changes-since={web['updated']}&changes-before={web['updated']}&name=web": "web-1",
        "sort_dir=asc": "big Cache(old) db-1 web-1",
        "sort_key=display_name&sort_dir=asc": "big Cache(old) db-1 web-1",
        "sort_key=key_name": "db-1 web-1 Cache(old) big",
        "sort_key=host&sort_dir=asc": "big db-1 web-1 Cache(old)",
        "sort_key=host&sort_dir=asc&sort_key=hostname&sort_dir=desc": "big web-1 db-1 Cache(old)",
        "sort_key=availability_zone&sort_key=vm_state&name=[^g]$": "Cache(old) db-1 web-1",
        "sort_key=image_ref&sort_key=locked&sort_dir=asc": "big Cache(old) db-1 web-1",
    }.items():
        assert await names(api.admin, f"/servers?{query}") == expected, query


async def test_servers_are_filtered_and_sorted(serve):
    await check_server_lists(await serve(*HOSTS))


async def test_what_nova_refuses_gets_400(serve):
    api = await serve(host("a"))
    actions = f"/servers/{(await build(api))['id']}/os-instance-actions"
    for path, queries in {
        "/servers": (
            *("name=[web", "name=", "name=a(?=b)", "hostname=(", "ip=*", "tags=", "locked="),
            *("status=ACTIV", "status=UNKNOWN", "all_tenants=x", "metadata=a", "limit=1.0"),
            *("changes-since=1700000000", "changes-since=1970-01-02&changes-before=1970-01-01"),
            *("sort_key=vcpus", "sort_key=tags", "sort_dir=up", "sort_dir=asc&sort_dir=asc"),
            *("limit=-1", "marker=", "name=(a{1000}){1000}", "name=" + "[a-z]{999}" * 9),
        ),
        "/flavors": ("minRam=x", "is_public=x", "sort_key=ram", "sort_dir=up", "name=m1"),
        "/os-migrations": ("limit=1&limit=2", "changes-before=x", "marker=x"),
        actions: ("limit=1&limit=2", "changes-since=x", "marker=x"),
        "/os-hypervisors": (
            *("hypervisor_hostname_pattern=", "hypervisor_hostname_pattern=%25"),
            *("hypervisor_hostname_pattern=a&limit=1", "with_servers=1&with_servers=0"),
        ),
        "/os-keypairs": ("marker=x", "limit=x"),
        "/os-server-groups": ("offset=-1", "limit=%2B1"),
        "/os-simple-tenant-usage": (
            *("start=1700000000", "start=2020-01-01", "start=2999-01-01T00:00:00"),
            "start=2020-01-01T00:00:00&end=2020-01-01T00:00:00",
        ),
    }.items():
        for query in queries:
            await refusal(api.admin, "GET", f"{path}?{query}", version="2.87")
    await refusal(api.admin, "GET", "/servers?_x=1", version="2.1")
    for query in ("status=DELETED", "sort_key=node"):
        await refusal(api.member, "GET", f"/servers?{query}", status=403)


async def test_what_nova_ignores_is_ignored(serve):
    api = await serve(host("a"))
    await build(api, api.member, name="first")
    await build(api, api.member, name="second")
    for version, query, expected in [
        ("2.37", "status=ACTIV", ""),
        ("2.74", "sort_key=vcpus&sort_dir=asc", "second first"),
        ("2.72", "sort_key=locked&sort_dir=asc", "second first"),
        ("2.82", "availability_zone=moon", "second first"),
        ("2.83", "availability_zone=moon", ""),
        ("2.89", "hostname=first", "second first"),
        ("2.90", "hostname=first", "first"),
        ("2.96", "description=x", "second first"),
    ]:
        assert await names(api.member, f"/servers?{query}", version) == expected, query
    # Their times move on between the two requests.
    with_empty_filters, every = [
        [service["id"] for service in await get(api.admin, path)]
        for path in ("/os-services?host=&binary=", "/os-services")
    ]
    assert with_empty_filters == every


async def test_servers_of_one_request_are_listed_last_first(serve):
    api = await serve(host("a"))
    await build(api, max_count=5)
    assert await names(api.admin, "/servers?name=web") == "web-5 web-4 web-3 web-2 web-1"


async def test_pattern_cannot_stall_the_api(serve, monkeypatch):
    servers = [{"name": f"{'a' * 150}-{n}", "resources": {"VCPU": 1}} for n in range(50)]
    api = await serve(host("a", vcpus=50, instances=servers), only=[])
    monkeypatch.setattr(listing, "_BATCH_ROWS", 7)
    # A matcher that backtracks would not finish this in the life of the universe.
    assert len(await get(api.admin, f"/servers?all_tenants&name={quote('^(a+)+$|-4.$')}")) == 10
    assert len(await get(api.admin, "/servers?all_tenants&sort_key=display_name")) == 50
    monkeypatch.setattr(listing, "MAX_CHECK_SECONDS", 0)
    assert "simpler pattern" in await refusal(api.admin, "GET", "/servers?all_tenants&name=a.")


async def test_lists_pass_over_deleted_servers_by_an_index(serve):
    api, statements = await serve(host("a"), only=[]), []
    database = api.cloud.store.database
    sa.event.listen(
        database._engine.sync_engine, "before_cursor_execute", lambda *c: statements.append(c[2:4])
    )
    for path in ("/servers", "/servers?all_tenants&name=a.", "/servers?changes-since=2020-01-01"):
        await get(api.admin, path)
    await get(api.admin, "/os-simple-tenant-usage")
    await get(api.admin, "/limits")

    async def explain(connection):
        return [
            step.detail
            for sql, values in statements.copy()
            if "FROM servers" in sql
            for step in await connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values)
        ]

    steps = [step for step in await database.read(explain) if " servers" in step]
    assert steps
    assert [step for step in steps if "status=?" not in step and "uuid=?" not in step] == []


async def check_catalog_lists(api):
    new = {"id": "A", "name": "Own", "vcpus": 1, "ram": 1, "disk": 500, "description": "d"}
    await call(
        api.admin, "POST", "/flavors", {"flavor": new | {"os-flavor-access:is_public": False}}
    )
    public = "m1.tiny m1.small m1.medium m1.large m1.xlarge"
    for client, query, expected in [
        (api.admin, "is_public=NONE&minRam=-1", f"{public} Own"),
        (api.admin, "is_public=no", "Own"),
        (api.member, "is_public=no", public),
        (api.member, "is_public=perhaps", public),
        (api.admin, f"minDisk={10**30}", ""),
        (api.admin, "sort_dir=desc&minRam=8192", "m1.xlarge m1.large"),
        (api.admin, "sort_key=name&minDisk=80&is_public=none", "m1.large m1.xlarge Own"),
        (api.admin, "sort_key=memory_mb&minDisk=80&is_public=none", "Own m1.large m1.xlarge"),
        (
            api.admin,
            "sort_key=description&sort_dir=desc&minDisk=99&is_public=none",
            "Own m1.xlarge",
        ),
    ]:
        assert await names(client, f"/flavors?{query}") == expected, query

    server = new_uuid()
    for image in (
        {"name": "snap", "image_type": "snapshot", "instance_uuid": server},
        {"name": "new", "min_ram": 5},
    ):
        await api.member.post("/image/v2/images", json=image)
    for query, expected in {
        "status=ACTIVE": "new snap cirros",
        "type=snapshot": "snap",
        f"server=http://cloud/servers/{server}": "snap",
        "property-image_type=backup": "",
        "minRam=5": "new",
        "changes-since=2999-01-01T00:00:00Z": "",
    }.items():
        assert await names(api.member, f"/images?{query}", "2.1") == expected, query

    for name in ("b", "C", "a"):
        await call(
            api.member, "POST", "/os-keypairs", {"keypair": {"name": name, "public_key": KEY}}
        )
    found = await pages(api.member, "/os-keypairs?limit=2", "keypairs")
    assert [[each["keypair"]["name"] for each in page] for page in found] == [["a", "b"], ["C"]]


async def test_flavors_images_and_key_pairs_are_filtered_and_sorted(serve):
    await check_catalog_lists(await serve(only=[]))


async def test_marker_reveals_nothing_that_is_hidden(serve):
    api = await serve(only=[])
    group = {"server_group": {"name": "g", "policy": "affinity"}}
    group = (await call(api.member, "POST", "/os-server-groups", group))["server_group"]["id"]
    image = (await api.member.post("/image/v2/images", json={})).json()["id"]
    private = {"name": "p", "vcpus": 1, "ram": 1, "disk": 1, "os-flavor-access:is_public": False}
    flavor = (await call(api.admin, "POST", "/flavors", {"flavor": private}))["flavor"]["id"]
    for path, hidden in {
        "/compute/v2.1/os-server-groups?all_projects&": group,
        "/compute/v2.1/flavors?": flavor,
        "/compute/v2.1/images?": image,
        "/image/v2/images?": image,
    }.items():
        assert (await api.admin.get(f"{path}marker={hidden}")).status_code == 200
        unknown = new_uuid()
        one, other = [await api.stranger.get(f"{path}marker={m}") for m in (hidden, unknown)]
        assert (one.status_code, one.text.replace(hidden, unknown)) == (400, other.text)
    assert await get(api.stranger, "/os-server-groups?all_projects=1") == []


async def test_history_is_bounded_by_the_times_that_it_shows_and_whole_if_unpaged(serve):
    api = await serve(host("a"), host("b"), kilonova_api={"max_limit": 2})
    server = await build(api, host="a")
    for _ in range(3):
        await act(
            api, api.admin, server, "os-migrateLive", {"host": None, "block_migration": "auto"}
        )
    for path, count in (("/os-migrations", 3), (f"/servers/{server['id']}/os-instance-actions", 4)):
        assert len(await get(api.admin, path, "2.57")) == count
        for each in await get(api.admin, path):
            bounds = f"changes-since={each['updated_at']}&changes-before={each['updated_at']}"
            assert each in await get(api.admin, f"{path}?{bounds}")
    for query, count in {
        "source_compute=b": 1,
        "source_compute=b&host=a": 3,
        "host=": 0,
        "hidden=true": 0,
    }.items():
        assert len(await get(api.admin, f"/os-migrations?{query}", "2.1")) == count, query


async def test_usage_is_paged_by_project(serve):
    api = await serve(host("a"), kilonova_api={"max_limit": 3})
    for client in (api.member, api.stranger) * 3:
        await build(api, client)
    path = "/os-simple-tenant-usage?start=2020-01-01T00:00:00&detailed="
    found = await pages(api.admin, f"{path}1", "tenant_usages")
    assert [[len(each["server_usages"]) for each in page] for page in found] == [[3], [3], []]
    assert ["server_usages" in each for each in await get(api.admin, f"{path}x", "2.1")] == [
        False
    ] * 2


async def check_pages_end_at_their_bytes(api, monkeypatch):
    monkeypatch.setattr(listing, "MAX_PAGE_BYTES", 50_000)
    for n in range(5):
        await api.stranger.post("/image/v2/images", json={"name": "large", "note": "é" * 10_000})
        await build(api, api.stranger, name=f"large-{n}", user_data="aGkh" * 15_000)
    for path, name, sizes in (
        ("/images/detail?name=large", "images", [2, 2, 1]),
        ("/servers/detail", "servers", [1] * 5),
    ):
        assert [len(page) for page in await pages(api.stranger, path, name, "2.1")] == sizes
    assert "next" in (await api.stranger.get("/image/v2/images")).json()


async def test_page_ends_at_its_bytes_and_links_to_the_next(serve, monkeypatch):
    await check_pages_end_at_their_bytes(await serve(host("a")), monkeypatch)


async def test_what_is_copied_to_every_server_is_bounded(serve):
    api = await serve(host("a"))
    for properties, cause in [
        ({"a": "a" * 60_000, "b": "b" * 60_000}, "98,304 bytes"),
        ({"os_command_line": "a" * 9000}, "8,192 bytes"),
    ]:
        reply = await api.member.post("/image/v2/images", json=properties)
        assert (reply.status_code, cause in reply.text) == (400, True)
    many = server_body(max_count=1000, user_data="aGkh" * 15_000)
    assert "Build fewer" in await refusal(api.member, "POST", "/servers", many)


async def test_large_image_of_an_earlier_release_can_shrink_but_not_grow(serve):
    api = await serve(only=[])
    properties = dict.fromkeys("abc", "x" * 60_000)
    image = ImageRecord(new_uuid(), "old", None, "public", 0, 0, properties=properties)
    await api.cloud.store.write(Add(IMAGES, image))
    for patch, status in [
        ({"op": "add", "path": "/d", "value": "x"}, 400),
        ({"op": "remove", "path": "/a"}, 200),
    ]:
        reply = await api.admin.patch(f"/image/v2/images/{image.id}", json=[patch])
        assert reply.status_code == status

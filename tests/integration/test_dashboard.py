"""The dashboard in Chromium."""

import os
import random
import re
import shlex
import signal

import httpx
import pytest
import yaml
from kilonova.cli.arguments import parser
from kilonova.objects.messages.shadow import CallOutcome, JudgedCall, ShadowFinding
from kilonova.store import open_store
from kilonova.store.queries import shadow
from kilonova.testing import Services
from kilonova.testing.deployment import write_fleet
from kilonova.testing.waiting import TIMEOUT
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.api import at, login_body
from tests.support.browser import Page, open_chromium
from tests.support.clouds import new_uuid, settings_for

MARKUP = '<img src=x onerror="document.title=1">'
FLAVORS = {
    "general": {"VCPU": 8, "MEMORY_MB": 16320, "DISK_GB": 80},
    "render": {"VCPU": 8, "MEMORY_MB": 32768, "DISK_GB": 80, "VGPU": 1},
    "database": {
        "resources": {"VCPU": 16, "MEMORY_MB": 98304, "DISK_GB": 200},
        "extra_specs": {"trait:HW_CPU_X86_AVX512F": "required"},
    },
}


def hosts():
    chance = random.Random(1)
    machine = {"VCPU": 32, "MEMORY_MB": 131072, "DISK_GB": 1000}
    for zone, count, load in (("east", 230, 0.62), ("north", 90, 0.2), ("west", 160, 0.4)):
        for n in range(count):
            servers, fast = sum(chance.random() < load for _ in range(8)), n % 3 == 0
            yield {
                "name": f"{zone}-{n:03}",
                "zone": zone,
                "inventories": machine,
                "traits": ["HW_CPU_X86_AVX512F"] if fast else [],
                "instances": [{"flavor": "general", "count": max(servers, 3 * fast)}],
                "disabled": zone == "west" and 40 <= n < 52,
                "forced_down": n % 97 == 71,
            }
    yield {
        "name": "a-gpu-host",
        "zone": "east",
        "inventories": machine,
        "traits": ["HW_CPU_X86_AVX2"],
        "children": [{"name": "gpu{n}", "count": 2, "inventories": {"VGPU": 4}}],
        "instances": [{"flavor": "render"}],
    }
    yield {
        "name": "edge",
        "zone": "lab",
        "inventories": {"DISK_GB": 100},
        "numa_cells": [{"count": 2, "VCPU": 2, "PCPU": 4, "MEMORY_MB": 16384, "pages": {"1GB": 8}}],
        "pci_pools": [{"vendor_id": "8086", "product_id": "1889", "count": 16, "numa_node": 0}],
    }
    yield {"name": MARKUP, "zone": "west", "inventories": machine, "disabled": True}


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("dashboard")) as services:
        fleet = write_fleet(services.folder, hosts(), flavors=FLAVORS)
        users = {"users": "alice:research:member:her-password"}
        config = services.config(DEFAULT={"service_down_time": 3600}, kilonova_api=users)
        state = services.folder / "state"
        flags = ["--fleet", fleet, "--state-dir", state, "--port", 0, "--config-file", config]
        process = services.start("up", *flags)
        url = re.search(r"API at (http[^,\s]+)", process.output())[1]
        clouds = yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]
        with httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT) as client:
            client.password = clouds["kilonova"]["auth"]["password"]
            client.services, client.process, client.state = services, process, state
            yield client


@pytest.fixture(scope="module")
def chromium():
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def outside(chromium, cloud):
    chromium.get("about:blank")
    chromium.get(str(cloud.base_url))
    page = Page(chromium)
    page.shows("#login", "Log in")
    yield page
    chromium.execute_script("sessionStorage.clear()")
    assert page.script_errors() == []


@pytest.fixture
def page(outside, cloud):
    outside.submit("#login", password=cloud.password)
    outside.shows("#map", "east")
    return outside


def admin(cloud):
    login = cloud.post("/identity/v3/auth/tokens", json=login_body("admin", cloud.password))
    return {"X-Auth-Token": login.headers["X-Subject-Token"], **at("compute 2.88")}


def build(cloud, more=None, /, **flavors_by_name):
    headers = admin(cloud)
    listed = cloud.get("/compute/v2.1/flavors", headers=headers).json()["flavors"]
    ids = {flavor["name"]: flavor["id"] for flavor in listed}
    [image] = cloud.get("/image/v2/images", headers=headers).json()["images"]
    for name, flavor in flavors_by_name.items():
        server = {"name": name, "flavorRef": ids[flavor], "imageRef": image["id"]}
        body = {"server": server | {"networks": "none"} | (more or {})}
        cloud.post("/compute/v2.1/servers", json=body, headers=headers).raise_for_status()


def refreshed(page):
    page.browser.execute_script("document.dispatchEvent(new Event('visibilitychange'))")
    return page


def test_only_a_browser_gets_the_page_and_it_holds_no_data(cloud):
    assert cloud.get("/").headers["Location"] == "docs"
    reply = cloud.get("/", headers={"Accept": "text/html,*/*;q=0.8"})
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert ("east" in reply.text, reply.headers["Vary"]) == (False, "Accept")
    for path in ("/kilonova/v1/fleet", "/dashboard/__init__.py", "/dashboard/..%2F__init__.py"):
        assert cloud.get(path).status_code == 401


def test_only_an_admin_gets_in_and_nothing_is_left_after(outside, cloud):
    outside.save("login")
    outside.submit("#login", password="wrong")
    outside.shows("#login-problem", "password")
    outside.submit("#login", user="alice", password="her-password")
    outside.shows("#login-problem", "Only an admin")
    outside.submit("#login", user="admin", password=cloud.password, project="research")
    outside.shows("#login-problem", "only to the project")
    outside.submit("#login", password=cloud.password, project="admin", domain="Default")
    outside.shows("#totals", "483")
    outside.submit("#find", search="east-00")
    outside.click("found", "east-001")
    outside.submit("#explain", flavor="general", zone="east")
    outside.shows("#explanation", "It fits")
    outside.find("#log-out").click()
    typed = outside.browser.execute_script(
        "return [...document.querySelectorAll('input')].map(({value}) => value).join()"
    )
    assert "east" not in outside.browser.page_source + outside.browser.current_url + typed
    assert outside.browser.execute_script("return sessionStorage.length") == 0


def test_from_the_map_to_a_tree_and_from_a_refusal_to_its_funnel(page, cloud):
    servers = {"web-1": "general", "web-2": "general", "farm-7": "render", "db-main": "database"}
    build(cloud, **servers, cache="m1.large")
    page.until(
        lambda: all(n in refreshed(page).find("#decisions").text for n in [*servers, "cache"])
    )
    page.click("decisions", "db-main")
    assert "No valid host" in page.shows("#decision", "as decided at")
    page.find("#close-decision").click()

    canvas = page.find("#map canvas")
    corner = 4 - canvas.size["width"] // 2, 4 - canvas.size["height"] // 2
    pointer = webdriver.ActionChains(page.browser, duration=0)
    pointer.move_to_element_with_offset(canvas, *corner).perform()
    page.shows("#tip", "a-gpu-host")
    pointer.click().perform()
    assert re.search(r"VCPU\s+16 of 128", page.shows("#tree", "a-gpu-host_gpu1"))

    page.submit("#explain", flavor="database")
    page.shows("#explanation", "No valid host")
    cells = page.browser.find_elements(By.CSS_SELECTOR, ".funnel td:last-child")
    whole, *removed, left = (int(re.sub(r"\D", "", cell.text)) for cell in cells)
    assert (whole, sum(removed), left) == (483, 483, 0)
    pointer.move_to_element(page.find("h1")).perform()
    page.save("dashboard")

    page.submit("#explain", flavor="general", count="3")
    page.shows("#explanation", "All 3 fit")
    page.save("fits")
    page.submit("#explain", flavor="genral")
    page.shows("#explanation", "The nearest is 'general'")
    assert "fit" not in page.find("#explanation").text

    flavor = {"name": "genral", "vcpus": 1, "ram": 512, "disk": 1}
    cloud.post("/compute/v2.1/flavors", json={"flavor": flavor}, headers=admin(cloud))
    page.until(lambda: "genral" in refreshed(page).find("#flavors").get_property("textContent"))
    page.shows("#explanation", "All 3 fit")


def test_names_are_only_ever_text(page, cloud):
    build(cloud, **{MARKUP: "m1.tiny"})
    page.until(lambda: MARKUP in refreshed(page).find("#decisions").text)
    page.submit("#find", search=MARKUP)
    page.shows("#found", "Servers")
    page.click("found", MARKUP)
    page.shows("#tree", MARKUP)
    page.submit("#explain", flavor="<img src=x>")
    page.shows("#explanation", "<img src=x>")
    assert page.browser.find_elements(By.CSS_SELECTOR, "main img") == []
    assert page.browser.title == "kilonova"


def test_host_has_a_url_names_its_servers_and_follows_the_cloud(outside, cloud):
    page = outside
    page.browser.get(f"{cloud.base_url}#host=edge")
    page.submit("#login", password=cloud.password)
    text = page.shows("#tree", "0 servers")
    assert re.search(r"NUMA cells.*1,048,576 KiB: 8 of 8.*product_id=1889.*16 of 16", text, re.S)

    build(cloud, {"availability_zone": "lab"}, **{"lab-1": "m1.tiny"})
    page.until(lambda: "lab-1" in refreshed(page).find("#tree").text)
    listed = cloud.get("/compute/v2.1/os-services?host=edge", headers=admin(cloud))
    service = f"/compute/v2.1/os-services/{listed.json()['services'][0]['id']}"
    change = {"status": "disabled", "disabled_reason": "a broken fan"}
    cloud.put(service, json=change, headers=admin(cloud)).raise_for_status()
    page.until(lambda: "disabled (a broken fan)" in refreshed(page).find("#tree").text)

    page.click("tree", "lab-1")
    page.shows("#decision", "lab-1 went to edge")
    page.submit("#explain", flavor="general ", count="2")
    page.shows("#explanation", "All 2 fit")
    page.browser.refresh()
    page.shows("#decision", "lab-1 went to edge")
    page.shows("#explanation", "All 2 fit")
    page.shows("#tree", "a broken fan")
    [tree] = cloud.get("/kilonova/v1/tree?host=edge", headers=admin(cloud)).json()["trees"]
    page.submit("#find", search=tree["providers"][0]["uuid"])
    page.shows("#found", "edge")
    page.submit("#find", search=new_uuid())
    page.shows("#found", "No host or server matches")
    page.find("#close-decision").click()
    page.save("host")


def test_old_refusal_and_each_server_of_a_batch_are_found(page, cloud):
    build(cloud, **{"too-big": "database"})
    page.until(lambda: "too-big" in refreshed(page).find("#decisions").text)
    build(cloud, **{f"filler-{n}": "m1.tiny" for n in range(50)})
    page.until(lambda: "too-big" not in refreshed(page).find("#decisions").text)
    page.click("decisions", "Older")
    page.shows("#decisions", "too-big")
    page.find("#refused").click()
    page.until(lambda: "too-big" in (text := page.find("#decisions").text) and "Latest" not in text)
    assert "filler" not in page.find("#decisions").text

    page.find("#refused").click()
    page.shows("#decisions", "filler")
    page.browser.execute_script("arguments[0].focus()", page.find("#decisions a"))
    focused = page.browser.switch_to.active_element.text
    build(cloud, {"min_count": 3}, batch="m1.tiny")
    page.until(lambda: "batch-1 and 2 more" in refreshed(page).find("#decisions").text)
    assert page.browser.switch_to.active_element.text == focused
    page.submit("#find", search="ATCH-")
    page.click("found", "batch-3")
    page.shows("#decision", "batch-3 went to")
    page.submit("#find", search=re.search(r"decision=([\w-]+)", page.browser.current_url)[1])
    page.until(lambda: "batch-3" in (text := page.find("#found").text) and "batch-1" not in text)


def test_capacity_shows_the_figures_that_the_command_prints(page, cloud):
    page.browser.get(f"{cloud.base_url}#view=capacity")
    shown = page.shows("#capacity", "Zone west")
    clouds = {"OS_CLIENT_CONFIG_FILE": str(cloud.state / "clouds.yaml"), "OS_CLOUD": "kilonova"}
    printed = cloud.services.run("capacity", env=clouds).stdout
    figures = [
        re.findall(r"(?<!\S)[\d,]+%?(?!\S)", text.partition("Aggregate ")[0])
        for text in (shown, printed)
    ]
    assert len(figures[0]) > 100
    assert figures[0] == figures[1]
    assert next(each for each in figures[1] if "%" in each) in page.find("#totals").text
    page.save("capacity")


def test_new_question_drops_the_old_answer_while_the_api_is_paused(page, cloud):
    page.submit("#explain", flavor="general", count="5")
    page.shows("#explanation", "All 5 fit")
    os.kill(cloud.process.pid, signal.SIGSTOP)
    try:
        page.submit("#explain", flavor="database")
        assert page.shows("#explanation", "Waiting") == "Waiting for the API…"
        assert "database" in page.find("#question").text
        refreshed(page).shows("#map", "Waiting for the API… This is from")
    finally:
        os.kill(cloud.process.pid, signal.SIGCONT)
    assert "As of" in page.shows("#explanation", "No valid host")


def test_plans_have_two_maps_and_a_command(page, cloud):
    page.browser.get(f"{cloud.base_url}#host=east-000")
    page.click("tree", "Plan a drain")
    text = page.shows("#plan", "kilonova drain --apply east-000")
    assert re.search(r"live-migration\s+east-000\s+\w+-\d+", text), text
    before, after = page.browser.execute_script(
        "return [...document.querySelectorAll('#plan .map')]"
        ".map((map) => map.querySelector('canvas').toDataURL())"
    )
    assert before != after
    page.browser.get(f"{cloud.base_url}#view=plans&plan=consolidate&of=north")
    assert "Empty hosts" in page.shows("#plan", "--apply --consolidate --zone north")
    page.save("plan")

    name = "-it's $(odd)"
    commands = page.browser.execute_async_script(
        """const [of, done] = arguments;
        import("./dashboard/plans.js").then(({commandOf}) =>
            done(["drain-host", "drain-zone", "make-room"].map((plan) => commandOf({plan, of}))));
        """,
        name,
    )
    host, zone, room = (parser().parse_args(shlex.split(each)[1:]) for each in commands)
    assert (host.hosts, zone.zones, room.make_room) == ([name], [name], name)


async def test_shadow_has_a_view_once_it_has_judged_a_call(page, cloud):
    assert "Shadow" not in page.find("nav").text
    finding = ShadowFinding(1.7e9, "req-1", [new_uuid()], "general", "It is full.", "east-001")
    async with open_store(settings_for(cloud.state)) as store:
        await shadow.record(store, [JudgedCall(1.7e9, CallOutcome.DISAGREED, 0.002, finding)])
    page.until(lambda: "Shadow" in refreshed(page).find("nav").text)
    page.click("top", "Shadow")
    assert re.search(r"Disagreed\s+1.*east-001\s+It is full", page.shows("#shadow", "As of"), re.S)
    page.save("shadow")


def test_table_is_sorted_filtered_and_used_by_keyboard_on_a_phone(page):
    page.resize(390, 844)
    page.until(lambda: page.find("#map canvas").size["width"] < 390)
    page.save("phone")
    page.click("top", "Hosts")
    page.find("#filter").send_keys("west disabled")
    page.shows("#hosts", "of 13 hosts")
    page.find("#hosts th button").send_keys("\n")
    assert page.browser.switch_to.active_element.text == "Host"
    page.save("phone-hosts")
    page.find("#hosts td a").send_keys("\n")
    page.shows("#tree", "west-051")
    top = "return document.querySelector('#tree').getBoundingClientRect().top"
    page.until(lambda: 0 < page.browser.execute_script(top) < 600)
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 390
    page.save("phone-host")


def test_ten_thousand_hosts_are_cells_and_one_page_of_rows(page):
    elements, painted, rows, first = page.browser.execute_async_script("""
        const [done] = arguments, column = (of) => Array.from({length: 10000}, (_, n) => of(n));
        const each = (of) => ({VCPU: column(of), MEMORY_MB: column(of), DISK_GB: column(of)});
        const names = column((n) => `host${n}`);
        const fleet = {
            hosts: names, nodes: names, zones: column((n) => `zone${n % 4}`),
            states: column(() => "up"), servers: column(() => 1),
            used: each((n) => (n * n) % 101), capacity: each(() => 100),
        };
        const modules = ["map", "hosts"].map((name) => import(`./dashboard/${name}.js`));
        Promise.all(modules).then(([{mapView}, {HostTable}]) => {
            const map = mapView(fleet, {width: 800}), hosts = new HostTable(() => {});
            let pixels = 0;
            for (const canvas of map.querySelectorAll("canvas")) {
                const {width, height} = canvas;
                const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
                pixels += data.filter((alpha, n) => n % 4 === 3 && alpha).length;
            }
            hosts.change({descending: true});
            const links = hosts.view(fleet)[0].querySelectorAll("a");
            done([map.querySelectorAll("*").length, pixels, links.length, links[0].textContent]);
        });
    """)
    assert (elements, painted, rows, first) == (4 * 3, 10_000 * 3 * 3, 50, "host9999")

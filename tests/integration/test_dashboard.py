"""The dashboard in Chromium. If KILONOVA_SCREENSHOTS names a folder, pictures are saved there."""

import os
import random
import re
from pathlib import Path

import httpx
import pytest
import yaml
from kilonova.testing import MissingProgram, Services
from kilonova.testing.server import find_program
from kilonova.testing.waiting import TIMEOUT
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.api import at, login_body
from tests.support.clouds import write_fleet

MARKUP = '<img src=x onerror="document.title=1">'
FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "no-proxy-server"),
    *("disable-background-networking", "disable-component-update", "disable-dev-shm-usage"),
    "window-size=1440,1095",
)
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
    yield {"name": MARKUP, "zone": "west", "inventories": machine, "disabled": True}


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("dashboard")) as services:
        fleet = write_fleet(services.folder, hosts(), flavors=FLAVORS)
        users = {"users": "alice:research:member:her-password"}
        config = services.config(DEFAULT={"service_down_time": 3600}, kilonova_api=users)
        state = services.folder / "state"
        flags = ["--fleet", fleet, "--state-dir", state, "--port", 0, "--config-file", config]
        flags += ["--only", "api,conductor,scheduler"]  # a decision needs no agent
        url = re.search(r"API at (http[^,\s]+)", services.start("up", *flags).output())[1]
        clouds = yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]
        with httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT) as client:
            client.password = clouds["kilonova"]["auth"]["password"]
            yield client


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    try:
        options.binary_location = str(find_program("chromium", "chromium"))
        service = webdriver.ChromeService(str(find_program("chromedriver", "chromium-driver")))
    except MissingProgram as missing:
        pytest.skip(str(missing))
    for flag in (*FLAGS, *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, service) as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def until(self, condition):
        stale = [StaleElementReferenceException]
        return WebDriverWait(self.browser, TIMEOUT, 0.05, stale).until(lambda _: condition())

    def shows(self, selector, words):
        return self.until(lambda: words in (text := self.find(selector).text) and text)

    def submit(self, form, **fields):
        for name, value in fields.items():
            field = self.find(f"{form} [name={name}]")
            field.clear()
            field.send_keys(value)
        field.send_keys("\n")

    def save(self, name):
        if folder := os.environ.get("KILONOVA_SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder) / f"{name}.png")


@pytest.fixture
def outside(chromium, cloud):
    chromium.get(str(cloud.base_url))
    page = Page(chromium)
    page.shows("#login", "Log in")
    yield page
    chromium.execute_script("sessionStorage.clear()")
    # Script errors and breaches of the policy. A refusal by the API is from "network".
    assert [line for line in chromium.get_log("browser") if line["source"] != "network"] == []


@pytest.fixture
def page(outside, cloud):
    outside.submit("#login", password=cloud.password)
    outside.shows("#map", "east")
    return outside


def build(cloud, **flavors_by_name):
    login = cloud.post("/identity/v3/auth/tokens", json=login_body("admin", cloud.password))
    headers = {"X-Auth-Token": login.headers["X-Subject-Token"], **at("compute 2.88")}
    listed = cloud.get("/compute/v2.1/flavors", headers=headers).json()["flavors"]
    ids = {flavor["name"]: flavor["id"] for flavor in listed}
    [image] = cloud.get("/image/v2/images", headers=headers).json()["images"]
    for name, flavor in flavors_by_name.items():
        server = {"name": name, "flavorRef": ids[flavor], "imageRef": image["id"]}
        body = {"server": server | {"networks": "none"}}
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
    outside.shows("#totals", "482")
    outside.find("#log-out").click()
    assert "east" not in outside.browser.page_source
    assert outside.browser.execute_script("return sessionStorage.length") == 0


def test_from_the_map_to_a_tree_and_from_a_refusal_to_its_funnel(page, cloud):
    servers = {"web-1": "general", "web-2": "general", "farm-7": "render", "db-main": "database"}
    build(cloud, **servers, cache="m1.large")
    page.until(
        lambda: all(n in refreshed(page).find("#decisions").text for n in [*servers, "cache"])
    )
    page.until(lambda: page.browser.find_element(By.XPATH, "//button[.='db-main']").click() is None)
    assert "No valid host" in page.shows("#explanation", "as decided at")

    canvas = page.find("#map canvas")
    corner = 4 - canvas.size["width"] // 2, 4 - canvas.size["height"] // 2
    pointer = webdriver.ActionChains(page.browser, duration=0)
    pointer.move_to_element_with_offset(canvas, *corner).perform()
    page.shows("#tip", "a-gpu-host")
    pointer.click().perform()
    assert re.search(r"VCPU\s+16 of 128", page.shows("#tree", "a-gpu-host_gpu1"))

    page.submit("#explain", flavor="database")
    page.until(lambda: "as decided" not in page.find("#explanation").text)
    cells = page.browser.find_elements(By.CSS_SELECTOR, ".funnel td:last-child")
    whole, *removed, left = (int(re.sub(r"\D", "", cell.text)) for cell in cells)
    assert (whole, sum(removed), left) == (482, 482, 0)
    pointer.move_to_element(page.find("h1")).perform()
    page.save("dashboard")

    page.submit("#explain", flavor="general", count="3")
    page.shows("#explanation", "All 3 fit")
    page.save("fits")
    page.submit("#explain", flavor="genral")
    page.shows("#explanation", "The nearest is 'general'")


def test_names_are_only_ever_text(page, cloud):
    build(cloud, **{MARKUP: "m1.tiny"})
    page.until(lambda: MARKUP in refreshed(page).find("#decisions").text)
    page.submit("#find", host=MARKUP)
    page.shows("#tree", MARKUP)
    page.submit("#explain", flavor="<img src=x>")
    page.shows("#explanation", "<img src=x>")
    assert page.browser.find_elements(By.CSS_SELECTOR, "main img") == []
    assert page.browser.title == "kilonova"


def test_ten_thousand_hosts_are_cells_and_not_elements(page):
    elements, painted = page.browser.execute_async_script("""
        const [done] = arguments, column = (of) => Array.from({length: 10000}, (_, n) => of(n));
        const each = (of) => ({VCPU: column(of), MEMORY_MB: column(of), DISK_GB: column(of)});
        const names = column((n) => `host${n}`);
        import("./dashboard/map.js").then(({HeatMap}) => {
            new HeatMap().show({
                hosts: names, nodes: names, zones: column((n) => `zone${n % 4}`),
                states: column(() => "up"), servers: column(() => 1),
                used: each((n) => (n * n) % 101), capacity: each(() => 100),
            });
            let pixels = 0;
            for (const canvas of document.querySelectorAll("canvas")) {
                const {width, height} = canvas;
                const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
                pixels += data.filter((alpha, n) => n % 4 === 3 && alpha).length;
            }
            done([document.querySelectorAll("#map *").length, pixels]);
        });
    """)
    assert (elements, painted) == (4 * 3, 10_000 * 3 * 3)
    page.save("large")

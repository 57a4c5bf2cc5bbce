"""Driving Chromium. If KILONOVA_SCREENSHOTS names a folder, pictures are saved there."""

import contextlib
import os
from pathlib import Path

import pytest
from kilonova.testing import MissingProgram
from kilonova.testing.server import find_program
from kilonova.testing.waiting import TIMEOUT
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "no-proxy-server"),
    *("disable-background-networking", "disable-component-update", "disable-dev-shm-usage"),
)


@contextlib.contextmanager
def open_chromium():
    options = webdriver.ChromeOptions()
    try:
        options.binary_location = str(find_program("chromium", "chromium"))
        service = webdriver.ChromeService(str(find_program("chromedriver", "chromium-driver")))
    except MissingProgram as missing:
        pytest.skip(str(missing))
    for flag in (*FLAGS, *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    options.accept_insecure_certs = True  # a test's proxy has a certificate of its own making
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, service) as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.resize(1440, 1095)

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

    def click(self, within, text):
        """Click the link or the button with this text, once it is there."""
        path = f"//*[@id='{within}']//*[self::a or self::button][.='{text}']"
        self.until(lambda: self.browser.find_element(By.XPATH, path).click() is None)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def script_errors(self):
        """Return errors and breaches of the policy. A refusal by the API is from "network"."""
        return [line for line in self.browser.get_log("browser") if line["source"] != "network"]

    def save(self, name):
        if folder := os.environ.get("KILONOVA_SCREENSHOTS"):
            self.browser.save_screenshot(Path(folder) / f"{name}.png")

"""Headless Chromium, from the PATH."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from servers import eventually
from web import ADMIN_KEY

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)


@contextmanager
def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("The console's tests need a browser: install chromium and chromedriver.")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.accept_insecure_certs = True  # the tests' authority is not one of the browser's
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


class Visitor:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
        )
        return self.browser.execute_script(script, selector)

    def follow(self, target):
        """Click an element or a selector's first, and wait for the next page."""
        with self._leaving():
            (self.all(target)[0] if isinstance(target, str) else target).click()

    def press(self, key):
        """Press a key where the focus is, and wait for the next page."""
        with self._leaving():
            self.browser.switch_to.active_element.send_keys(key)

    def fill(self, **fields):
        for name, value in fields.items():
            [field] = self.all(f"main [name='{name}']:not([type=hidden])")
            if field.tag_name == "select":
                Select(field).select_by_value(value)
            else:
                field.clear()
                field.send_keys(value)

    def submit(self, **fields):
        self.fill(**fields)
        self.follow("main button.primary:not([popover] *)")

    @contextmanager
    def _leaving(self):
        self.browser.execute_script("window.isOld = true")
        yield
        is_new = "return !window.isOld && document.readyState == 'complete'"
        eventually(lambda: self.browser.execute_script(is_new))

    def arrive(self, path, key=ADMIN_KEY):
        self.open(path)
        self.submit(key=key)

    def open(self, path):
        self.browser.get(self.url + path)

    def resize(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


@contextmanager
def visiting(browser, url):
    """It fails if the browser refused anything, or if a script failed."""
    visitor = Visitor(browser, url)
    visitor.resize(1280)
    try:
        yield visitor
    finally:
        browser.delete_all_cookies()
        browser.get("about:blank")
        log = browser.get_log("browser")
    assert not [entry for entry in log if entry["source"] in ("security", "javascript")]

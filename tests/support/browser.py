"""Headless Chromium."""

import os
from contextlib import contextmanager

from selenium import webdriver

from tests.support.machine import program

_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --no-proxy-server "
    "--disable-background-networking --disable-component-update --disable-dev-shm-usage"
)


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in [
        *_QUIET.split(),
        "--window-size=1440,960",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        yield browser

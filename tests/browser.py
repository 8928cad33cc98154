"""Real Chromium and real servers. Import the fixture by name: `from tests.browser import browser  # noqa: F401`."""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --no-proxy-server --window-size=1360,860"
)
# No name resolves, so a page that needs anything from another host fails its test.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def open_browser():
    """A Selenium driver. Both paths are given, so that Selenium downloads nothing."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), OFFLINE]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def browser():
    """`browser.get_log("browser")` lists script errors and failed loads."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's chromium and chromium-driver")
    with open_browser() as driver:
        yield driver


def wait_for(driver, condition, seconds=60):
    """Return the first true value of `condition()`."""
    from selenium.common import NoSuchElementException, StaleElementReferenceException
    from selenium.webdriver.support.wait import WebDriverWait

    ignored = NoSuchElementException, StaleElementReferenceException
    return WebDriverWait(driver, seconds, 0.05, ignored).until(lambda _: condition())


@contextmanager
def served(*arguments, program=(sys.executable, "-m", "textent_dist"), port=0):
    """Run `textent ARGUMENTS --port PORT`, and yield its address without the final slash."""
    command = [*program, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        lines = []
        drain = threading.Thread(target=lambda: lines.extend(server.stderr))
        try:
            for line in server.stderr:
                lines.append(line)
                if address := re.search(r"Serving on (\S+)/$", line):
                    break
            else:
                pytest.fail("".join(lines))
            drain.start()
            yield address[1]
        finally:
            server.kill()
            if drain.is_alive():
                drain.join()
    assert "Traceback" not in "".join(lines), "".join(lines)

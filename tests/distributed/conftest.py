import shutil
import signal
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

PATIENCE_S = 300


@pytest.fixture(scope="session")
def wait_for():
    def wait(found):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := found()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.1)
        return result

    return wait


@pytest.fixture(scope="module")
def start_command():
    """Start `bec-ray ARGUMENTS` in the background, until the module's tests have ended."""
    if sys.platform == "win32":
        pytest.skip("sends POSIX signals")

    def stop(process):
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.send_signal(signal.SIGTERM)
            for left in psutil.wait_procs(family, timeout=60)[1]:
                left.kill()

    def start(*arguments, **options):
        command = [sys.executable, "-m", "bec_ray", *map(str, arguments)]
        process = psutil.Popen(command, text=True, **options)
        stack.callback(stop, process)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def browser():
    """Chromium, which can reach nothing but loopback."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        confined = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", confined]
        with playwright.chromium.launch(executable_path=program, args=flags) as running:
            yield running


@pytest.fixture
def page(browser):
    """A tab. Its `fetched` lists every address that it asked for."""
    with browser.new_page() as tab:
        tab.set_default_timeout(500 * PATIENCE_S)
        tab.fetched, errors = [], []
        tab.on("request", lambda request: tab.fetched.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []

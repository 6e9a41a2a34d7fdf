import shutil
import threading
from contextlib import ExitStack

import httpx2
import pytest
from playwright.sync_api import sync_playwright

from reverie import config
from reverie.interfaces.web import tokens
from reverie.interfaces.web.server import Server
from tests.support.web import populate_vault


@pytest.fixture(autouse=True)
def disable_models(home):
    """Prevent background indexing from writing during a test."""
    (empty_directory := home / "no-model").mkdir()
    config.save_settings(embedder=str(empty_directory), reranker=str(empty_directory))


@pytest.fixture
def server(vault):
    server = Server(vault, 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    yield server
    server.stop()
    thread.join()


@pytest.fixture
def make_client(server, vault):
    """A factory of HTTP clients, each with a new token for `role`, or with no token if `role` is None."""
    with ExitStack() as stack:

        def make_client(role=None, scope=None, vault=vault):
            headers = {}
            if role:
                _, secret = tokens.create_token(vault, "tester", role, scope)
                headers["Authorization"] = f"Bearer {secret}"
            options = {"base_url": server.url, "timeout": 60, "trust_env": False, "verify": False}  # no TLS here
            return stack.enter_context(httpx2.Client(headers=headers, **options))

        yield make_client


@pytest.fixture
def sample_ids(vault):
    return populate_vault(vault)


@pytest.fixture(scope="module")
def browser():
    # The headless shell is the same engine without the browser's own interface, and takes less than half the time.
    if (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")) is None:
        pytest.skip("needs chromium-headless-shell or chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, server):
    """A signed-in page. A script error, a CSP violation or a request to another host fails the test."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        page.on("request", lambda request: request.url.startswith((server.url, "data:")) or errors.append(request.url))
        page.goto(server.create_link())
        yield page
    assert errors == []

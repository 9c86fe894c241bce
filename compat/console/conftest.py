from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from compat.console.steps import WIDE
from compat.harness.browser import chromium
from kbroker.security.acls import Operation, Resource
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.requests import create_topic
from tests.support.secured import SecuredNode, allowing

SETTINGS = WITH_HTTP | {
    "schema.registry.listener": "127.0.0.1:0",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """Playwright holds the thread's event loop, so it must end before other suites begin."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens `url#/address`. A script error, or a request to another site, fails the test.

    `user` logs in with the password NAME-secret. With `has_clock`, `page.clock` moves the time.
    """
    faults = []

    def on_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with ExitStack() as contexts:

        def open_page(url, address="", *, user=None, has_clock=False, **options):
            login = user and {"username": user, "password": f"{user}-secret"}
            options = {"viewport": WIDE, "http_credentials": login} | options
            page = contexts.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", on_message)
            page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
            if has_clock:
                page.clock.install()
            page.goto(f"{url}/#/{address}")
            return page

        yield open_page
    assert not faults


@pytest.fixture
def node(tmp_path):
    """A broker with HTTP and a schema registry."""
    with RunningNode(tmp_path / "open", SETTINGS) as node:
        yield node


@pytest.fixture
def api(node):
    return Http(node.web.url)


@pytest.fixture
def page(node, open_page):
    return open_page(node.web.url)


@pytest.fixture
def secured(tmp_path):
    """The same with logins and ACLs. `admin` is a super user. Of the topics `orders` and `secret`,
    `ann` may read the first, and she may read the group `billing`."""
    with SecuredNode(tmp_path / "secured", SETTINGS) as node:
        for name in "orders", "secret":
            create_topic(node.admin, name)
        node.new_user(
            "ann",
            allowing("ann", Operation.READ, Resource.TOPIC, "orders"),
            allowing("ann", Operation.READ, Resource.GROUP, "billing"),
        )
        yield node

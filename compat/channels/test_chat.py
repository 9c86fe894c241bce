"""The chat example in Chromium, with real brokers."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from compat.harness.browser import chromium
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker.protocol.records import Record
from tests.support.channels import Channels, path_of, produce
from tests.support.node import RunningNode
from tests.support.secured import settings_for

SERVER = Path(__file__).parents[2] / "examples" / "chat" / "server.py"
MARKUP = "<img src=x onerror=document.title=1>"
ECHO = """(address) => new Promise((resolve) => {
    const socket = new WebSocket(address);
    socket.onopen = () => socket.send('{"op": "subscribe", "channel": "chat:lobby", "since": "2"}');
    socket.onmessage = (event) => resolve(JSON.parse(event.data).data);
})"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def backend(*arguments, **variables):
    command = [sys.executable, SERVER, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as server:
        try:
            assert server.stdout.readline().startswith(b"Open")
            yield
        finally:
            server.terminate()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def test_two_pages_chat_across_a_kill_of_the_broker(browser):
    http_port, page_port = free_ports(2)
    site = f"http://localhost:{page_port}"
    settings = {
        "http.listener": f"localhost:{http_port}",
        "channels.allowed.origins": site,
        "channels.token.secret": "s" * 32,
    }
    with (
        KbrokerProcess(settings) as broker,
        backend("--broker", f"http://localhost:{http_port}", "--port", str(page_port)),
        browser.new_context() as context,
    ):
        ann, bob = pages = context.new_page(), context.new_page()
        ann.goto(f"{site}/?name=Ann")
        say(ann, "anyone?")
        bob.goto(f"{site}/?name=Bob")
        expect(bob.get_by_role("listitem")).to_have_text(["Ann: anyone?"])
        say(bob, MARKUP)
        expect(ann.get_by_role("listitem")).to_have_count(2)
        expect(ann.get_by_role("status")).to_have_text("Here: Ann, Bob")
        broker.kill()
        expect(ann.get_by_role("status")).to_have_text("Connecting…")
        expect(ann.get_by_role("alert")).to_contain_text("The broker does not answer")
        say(ann, "while it is down")
        broker.start()
        said = ["Ann: anyone?", f"Bob: {MARKUP}", "Ann: while it is down"]
        for page in pages:
            expect(page.get_by_role("listitem")).to_have_text(said)
            expect(page.get_by_role("status")).to_have_text("Here: Ann, Bob")
            expect(page.locator("[role=alert]")).to_be_empty()
        bob.close()
        expect(ann.get_by_role("status")).to_have_text("Here: Ann")
        assert ann.evaluate(ECHO, f"ws://localhost:{http_port}/v1/ws") == "while it is down"


@contextmanager
def chat(browser, data_dir, changes, path="", **variables):
    http_port, page_port = free_ports(2)
    site, broker = f"http://localhost:{page_port}", f"http://localhost:{http_port}{path}"
    settings = {
        "http.listener": f"localhost:{http_port}",
        "channels.allowed.origins": site,
        "channels.token.secret": "s" * 32,
    }
    with (
        RunningNode(data_dir, settings | changes) as node,
        backend("--broker", broker, "--port", str(page_port), **variables),
        browser.new_page(base_url=site, viewport={"width": 390, "height": 600}) as page,
    ):
        yield node, page


def test_it_opens_at_the_newest_message_and_shows_any_shape(browser, tmp_path):
    with chat(browser, tmp_path, {"channels.history.size": 80}) as (node, page):
        api, lines = Channels(node.web.url), page.get_by_role("listitem")
        api.publish("chat:lobby", "no longer in the history")
        produce(node.connect(), *(Record(b"chat:lobby", b'"line %d"' % n) for n in range(100)))
        page.goto("/?name=Ann")
        expect(page.get_by_text("someone: line 99")).to_be_in_viewport()
        expect(page.get_by_label("Message")).to_be_in_viewport()
        expect(lines).to_have_count(80)
        exact = '{"id":1234567890123456789,"price":0.12345678901234567890}'
        shapes = {'{"text":"hi"}': "hi", "null": "null", "[1]": "[1]", exact: exact}
        for data, shown in shapes.items():
            api.open("POST", path_of("chat:lobby"), f'{{"data": {data}}}'.encode()).close()
            expect(lines.last).to_have_text(f"someone: {shown}")
        expect(lines.last).to_be_in_viewport()
        lines.first.scroll_into_view_if_needed()
        api.publish("chat:lobby", "while Ann reads the start")
        expect(lines).to_have_count(85)
        expect(lines.first).to_be_in_viewport()


@pytest.mark.parametrize(
    ("changes", "path", "cause"),
    [
        ({"channels.allowed.origins": ""}, "", "to channels.allowed.origins"),
        ({"channels.token.secret": ""}, "", "set channels.token.secret"),
        (settings_for("SASL_PLAINTEXT"), "", "needs a login"),
        ({}, "/elsewhere", "There are no channels at"),
    ],
    ids=["origin", "secret", "login", "address"],
)
def test_it_says_why_it_cannot_connect(browser, tmp_path, changes, path, cause):
    with chat(browser, tmp_path, changes, path) as (_, page):
        page.goto("/?name=Ann")
        expect(page.get_by_role("alert")).to_contain_text(cause)


def test_its_backend_logs_in(browser, tmp_path):
    secured = settings_for("SASL_PLAINTEXT")
    with chat(browser, tmp_path, secured, CHAT_LOGIN="admin:admin-secret") as (_, page):
        page.goto("/?name=Ann")
        expect(page.get_by_role("status")).to_have_text("Here: Ann")

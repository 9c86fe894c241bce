"""The console in Chromium."""

import http.server
import threading

from playwright.sync_api import expect

from compat.console.steps import follow, tab_to
from tests.support.http import WITH_HTTP
from tests.support.node import RunningNode
from tests.support.secured import settings_for
from tests.support.shop import stuck_shop


def test_why_is_this_group_behind_and_where_is_order_4711_by_keyboard(node, api, page):
    api("POST", "/v1/topics", {"name": "orders", "partitions": 3})
    with stuck_shop(node.address):
        expect(page.get_by_text("Healthy")).to_be_visible()
        follow(page, "billing")
        expect(page.get_by_role("listitem").first).to_contain_text(
            "biller-1 at 127.0.0.1 may be stuck"
        )
    follow(page, "orders")
    tab_to(page, "Key")
    page.keyboard.type("4711\n")
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(
        ['{"order":4711,"state":"paid"}', '{"order":4711,"state":"placed"}']
    )


def test_a_topic_is_made_written_followed_changed_and_deleted(api, page):
    follow(page, "Topics")
    page.get_by_label("Name").fill("t")
    follow(page, "Create")
    follow(page, "Produce")
    page.get_by_label("Value", exact=True).fill("first")
    follow(page, "Send")
    expect(page.get_by_text("Written as 0:0.")).to_be_visible()
    follow(page, "Records")
    follow(page, "Live tail")
    api.produce("t", {"value": "second"})
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(["second", "first"])
    follow(page, "Settings")
    page.get_by_label("Setting").fill("retention.ms")
    page.get_by_label("Value").fill("soon")
    follow(page, "Set")
    expect(page.locator("output .bad")).to_contain_text("retention.ms must be")
    page.get_by_label("Value").fill("86400000")
    follow(page, "Set")
    expect(page.get_by_text("Changed.")).to_be_visible()
    assert api.get("/v1/topics/t")["config"] == {"retention.ms": "86400000"}
    page.get_by_label("Type its name").fill("t")
    follow(page, "Delete topic")
    expect(page.get_by_text("There are no topics.")).to_be_visible()


def test_dark_is_followed_and_the_choice_is_kept(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 25)")
    follow(page, "Light or dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 248)")


def test_a_page_from_another_origin_can_neither_write_nor_read(browser, api):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    attempts = """async url => [
        await fetch(url, {method: "POST", mode: "no-cors", body: '{"name": "t"}'}).catch(() => 0),
        await fetch(url).then(() => "read", () => "refused"),
    ][1]"""
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site,
        browser.new_page() as page,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        outcome = page.evaluate(attempts, f"{api.url}/v1/topics")
        site.shutdown()
    assert (outcome, api.get("/v1/topics")["topics"]) == ("refused", [])


def test_it_works_behind_a_login(browser, tmp_path):
    login = {"username": "admin", "password": "admin-secret"}
    with (
        RunningNode(tmp_path, WITH_HTTP | settings_for("SASL_PLAINTEXT")) as node,
        browser.new_page(http_credentials=login) as page,
    ):
        page.goto(node.web.url)
        expect(page.get_by_text("Healthy")).to_be_visible()

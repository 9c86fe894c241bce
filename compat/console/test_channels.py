"""The console's pages for channels."""

import pytest
from playwright.sync_api import expect

from compat.console.steps import MARKUP, assert_fits
from kbroker.protocol.records import Record
from kbroker.security.acls import Operation, Resource
from tests.support.channels import Channels, path_of, produce
from tests.support.secured import add_acls, allowing

EXACT = '{"id":1234567890123456789,"price":0.12345678901234567890,"n":[1.0,1e-400]}'


@pytest.fixture
def channels(api):
    return Channels(api.url)


def publish(page, text):
    page.get_by_label("Data, as JSON").fill(text)
    page.get_by_role("button", name="Publish").click()


def test_a_channel_is_listed_read_and_published_to(page, channels):
    channels.publish(MARKUP, MARKUP)
    with channels.stream(MARKUP) as stream:
        page.get_by_role("link", name="Channels").click()
        page.get_by_role("link", name=MARKUP).click()
        expect(page.get_by_role("cell", name=stream.next()["client"])).to_be_visible()
        expect(page.get_by_role("cell", name="<b>bold</b>")).to_be_visible()
        publish(page, '{"a": 1}')
        expect(page.get_by_text("Published at offset 2.")).to_be_visible()
        assert stream.data(1) == [{"a": 1}]
    assert not page.locator("main b, main img").count()


def test_numbers_stay_exact_and_a_double_click_publishes_once(page, channels):
    page.goto(f"{channels.url}/#/channels/room")
    page.get_by_label("Data, as JSON").fill(EXACT)
    page.get_by_role("button", name="Publish").dblclick(delay=60)
    expect(page.get_by_role("cell", name=EXACT)).to_be_visible()
    publish(page, "[1e400]")
    expect(page.locator("output")).to_contain_text("Data: it has a number that is not finite")
    publish(page, "hello")
    expect(page.locator("output")).to_contain_text("Data is not JSON.")
    assert len(channels.data("room")) == 1
    with channels.open("GET", path_of("room", "/history")) as reply:
        assert EXACT in reply.read().decode()


def test_long_data_and_older_publications_are_in_reach(node, page, channels):
    channels.publish("room", "the first")
    produce(node.connect(), *(Record(b"room", b"%d" % n) for n in range(2, 120)))
    channels.publish("room", "x" * 600 + "the end")
    page.goto(f"{channels.url}/#/channels/room")
    expect(page.get_by_text("Offsets 71 to 120. The history has 1 to 120.")).to_be_visible()
    expect(page.get_by_text("the end")).to_be_hidden()
    page.locator("td.channel-data").get_by_role("button").click()
    publish(page, "121")
    expect(page.get_by_text("Offsets 72 to 121.")).to_be_visible()
    expect(page.get_by_text("the end")).to_be_visible()
    assert_fits(page)
    for step, place in ("Older", "22 to 71"), ("Older", "1 to 21"), ("Newer", "22 to 71"):
        page.get_by_role("link", name=step).click()
        expect(page.get_by_text(f"Offsets {place}.")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.get_by_role("cell", name="the first")).to_be_visible()
    expect(page.get_by_role("link", name="Older")).to_have_count(0)


def test_a_cut_list_says_so_and_a_prefix_finds_the_rest(node, page, channels):
    channels.publish("oldest", 1)
    produce(node.connect(), *(Record(b"room-%d" % n, b"1") for n in range(1000)))
    page.get_by_role("link", name="Channels").click()
    expect(sign := page.get_by_text("Only the 1,000 last used channels")).to_be_visible()
    page.get_by_label("Name starts with").fill("old")
    expect(page.locator("tbody a")).to_have_text(["oldest"])
    page.reload()
    expect(page.locator("tbody a")).to_have_text(["oldest"])
    expect(sign).to_be_hidden()


def test_a_user_who_may_only_write_is_told_so_and_can_publish(secured, open_page):
    add_acls(secured.admin, allowing("ann", Operation.WRITE, Resource.TOPIC, "#room"))
    page = open_page(secured.web.url, "channels/room", user="ann")
    expect(page.get_by_text("You may not read this channel")).to_be_visible()
    publish(page, "1")
    expect(page.get_by_text("Published at offset 1.")).to_be_visible()

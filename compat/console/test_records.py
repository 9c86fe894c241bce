"""The Records page in Chromium."""

import base64
import re
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from compat.console.steps import NARROW, assert_fits
from kbroker.security.acls import Operation, Resource
from kbroker.testing import EmbeddedCluster
from tests.support.http import Http
from tests.support.requests import create_topic
from tests.support.schema_records import ORDER, Stock
from tests.support.secured import allowing
from tests.support.transactional import Transactor
from tests.support.waiting import wait_until

BIG = 1234567890123456789
RECORDS = re.compile(r"/v1/topics/t/records")


def encoded(data):
    return base64.b64encode(data).decode()


def numbered(numbers, **fields):
    return [{"value": str(n), **fields} for n in numbers]


def values(page):
    return page.locator("tbody td:nth-child(4)")


def expect_numbers(page, numbers):
    expect(values(page)).to_have_text([str(n) for n in numbers])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def fill(page, label, text):
    page.get_by_role("textbox", name=label, exact=True).or_(
        page.get_by_role("searchbox", name=label, exact=True)
    ).fill(text)


def stored(api):
    names = "key", "key_base64", "value", "value_base64", "headers", "header_list"
    found = api.get("/v1/topics/t/records")["records"]
    return [{name: each[name] for name in names if name in each} for each in found]


def test_a_search_from_a_span_ago_pages_on_from_its_last_record(api, open_page):
    start_ms = int(time.time() * 1000) - 200_000
    api.produce("t", {"value": "old", "timestamp": start_ms - 3_600_000})
    api.produce("t", *({"value": str(n), "timestamp": start_ms + n} for n in range(120)))
    page = open_page(api.url, "topics/t", has_clock=True)
    fill(page, "From", "5m")
    press(page, "Find")
    expect_numbers(page, range(50))
    page.clock.set_system_time(time.time() + 3600)
    press(page, "Newer")
    expect_numbers(page, range(50, 100))
    expect(values(page).first).to_be_in_viewport()
    page.go_back()
    expect_numbers(page, range(50))


def test_back_a_reload_and_a_link_show_the_same_records(api, open_page):
    api.produce("t", *numbered(range(120)))
    page = open_page(api.url, "topics/t")
    expect_numbers(page, range(119, 69, -1))
    api.produce("t", *numbered([120]))
    page.get_by_role("link", name="0:119").press("Enter")
    expect(page.get_by_role("heading", name="Record 0:119")).to_be_visible()
    page.go_back()
    expect_numbers(page, range(119, 69, -1))
    press(page, "Older")
    expect_numbers(page, range(69, 19, -1))
    page.reload()
    expect_numbers(page, range(69, 19, -1))
    press(page, "Newer")
    expect_numbers(page, range(119, 69, -1))
    press(page, "Newest")
    expect_numbers(page, range(120, 70, -1))


def test_records_are_found_by_key_value_header_and_field(api, open_page):
    api.produce(
        "t",
        {"key_base64": encoded(b"\0\0\0\x2a"), "value": "a"},
        {"key": "k", "value": "b", "headers": {"trace": "7"}},
        {"value": {"id": BIG}},
        {"value": {"id": BIG + 1}},
    )
    page = open_page(api.url, "topics/t")
    page.get_by_label("Key as").select_option("hex")
    for label, text, found in (
        ("Key", "00 00 00 2a", "a"),
        ("Header", "trace=7", "b"),
        ("Field", f"id={BIG}", f'{{"id":{BIG}}}'),
        ("Value contains", "790}", f'{{"id":{BIG + 1}}}'),
    ):
        fill(page, label, text)
        press(page, "Find")
        expect(values(page)).to_have_text([found])
        page.reload()
        expect(values(page)).to_have_text([found])
        fill(page, label, "")
    for label, error in ("Field", "Field: 'soon' is not PATH"), ("From", "From is not a time"):
        fill(page, label, "soon")
        press(page, "Find")
        expect(page.get_by_text(error)).to_be_visible()


def test_a_search_that_is_not_finished_says_so_and_goes_on(api, page):
    for first in 0, 10:
        api.produce("t", *numbered(range(first, first + 9)), *numbered([first + 9], key="k"))
    page.route(RECORDS, lambda route: route.continue_(url=f"{route.request.url}&scan=10"))
    page.goto(f"{api.url}/#/topics/t?key=k&order=oldest")
    expect(page.get_by_text("1 found so far. The search is not finished")).to_be_visible()
    press(page, "Search on")
    expect_numbers(page, [9, 19])
    page.reload()
    expect_numbers(page, [9, 19])


def test_committed_records_show_behind_many_aborted_ones(node, api, open_page):
    api.produce("t", *numbered(range(5)))
    writer = Transactor(SimpleNamespace(node=node, wire=node.connect()))
    writer.put(*[(None, b"aborted")] * 150)
    writer.abort()
    expect_numbers(open_page(api.url, "topics/t"), [4, 3, 2, 1, 0])


def test_records_behind_an_open_transaction_are_not_hidden_without_a_sign(node, api, open_page):
    api.produce("t", *numbered(range(2)))
    Transactor(SimpleNamespace(node=node, wire=node.connect())).put((None, b"open"))
    api.produce("t", *numbered([2]))
    wait_until(lambda: api.get("/v1/transactions")["transactions"][0]["age_ms"] >= 5000, 30)
    page = open_page(api.url, "topics/t")
    expect_numbers(page, [1, 0])
    expect(page.locator(".notice")).to_contain_text("partition 0 from offset 2")


def test_a_page_opened_during_an_outage_recovers(node, api, page):
    api.produce("t", *numbered([1]))
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    node.settings["http.listener"] = api.url.removeprefix("http://")
    node.stop()
    page.evaluate("location.hash = '#/topics/t'")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    node.start()
    expect_numbers(page, [1])
    expect(page.locator("#trouble")).to_be_hidden()


def test_the_live_tail_shows_the_newest_and_follows_the_form(api, open_page):
    api.produce("t", *numbered([0], key="k"))
    page = open_page(api.url, "topics/t")
    press(page, "Live tail")
    expect(page.get_by_text("Following the newest records.")).to_be_visible()
    api.produce("t", *numbered(range(1, 1001)))
    expect(values(page).first).to_have_text("1000")
    expect(page.get_by_text("900 offsets were passed over to keep up.")).to_be_visible()
    fill(page, "Key", "k")
    expect_numbers(page, [0])
    api.produce("t", *numbered([1]), *numbered([2], key="k"))
    expect_numbers(page, [2, 0])
    press(page, "Live tail")
    expect(page.get_by_text("2 shown, newest first.")).to_be_visible()


def test_no_byte_is_invisible_and_nothing_is_cut_for_good(api, open_page):
    texts = [None, "", "\0\0\0*", "a\u200bb\n", " ", f'{{"2":{BIG},"1":1.0}}', "x" * 50_001]
    api.produce("t", *({"value": each} for each in texts))
    options = {"permissions": ["clipboard-read", "clipboard-write"], "viewport": NARROW}
    page = open_page(api.url, "topics/t?order=oldest", **options)
    shown = ["null", "empty", "hex 00 00 00 2a (int32 42)", "a\\u{200b}b\\n", "␣", texts[5]]
    expect(values(page)).to_have_text([*shown, "x" * 120 + "… all 50.0 kB"])
    assert_fits(page)
    page.get_by_role("link", name="all 50.0 kB").click()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("pre")).to_have_text(texts[6])
    page.goto(f"{api.url}/#/topics/t/records/0:5")
    expect(page.get_by_text("33 bytes")).to_be_visible()
    press(page, "Copy")
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == f'{{\n  "2": {BIG},\n  "1": 1.0\n}}'
    press(page, "Hex")
    page.reload()
    expect(page.locator("pre")).to_contain_text("0000 7b 22 32 22")
    assert_fits(page)


def test_a_double_click_sends_once_and_a_deleted_topic_is_not_made_again(node, api, open_page):
    create_topic(node.connect(), "t")
    page = open_page(api.url, "topics/t/produce")
    fill(page, "Value", f'{{"id":{BIG}}}')
    page.get_by_role("button", name="Send").hover()
    for clicks in 1, 2:
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(page.get_by_text("Written as 0:0.")).to_be_visible()
    assert stored(api) == [{"key": None, "value": f'{{"id":{BIG}}}', "headers": {}}]
    api("DELETE", "/v1/topics/t")
    press(page, "Send")
    expect(page.get_by_text("There is no such topic: t.")).to_be_visible()
    assert api.get("/v1/topics")["topics"] == []


def test_a_record_is_sent_again_as_it_is_or_edited(api, open_page):
    listed = [("h", None), ("h", ""), ("a\nb", "1\n2")]
    headers = [{"key": name, "value": value} for name, value in listed]
    headers.append({"key": "?", "key_base64": encoded(b"\xff"), "value_base64": encoded(b"\xfe")})
    api.produce("t", {"key": "", "value": "\ufeffa\r\nb", "headers": headers})
    page = open_page(api.url, "topics/t/records/0:0")
    page.get_by_role("link", name="Send again").click()
    press(page, "Send")
    expect(page.get_by_text("Written as 0:1.")).to_be_visible()
    page.get_by_label("Key as").select_option("int32")
    fill(page, "Key", "-1")
    press(page, "Send")
    expect(page.get_by_text("Written as 0:2.")).to_be_visible()
    assert_fits(page)
    first, copy, edited = stored(api)
    assert copy == first
    del first["key"]
    assert edited == first | {"key_base64": encoded(b"\xff" * 4)}


def test_a_record_is_written_shown_and_edited_by_its_schema(node, api, open_page):
    create_topic(node.connect(), "t")
    with api.open("POST", "/v1/registry/subjects/order/versions", {"schema": ORDER}) as reply:
        assert reply.status == 200
    page = open_page(api.url, "topics/t/produce")
    page.get_by_label("Value as").select_option("schema")
    page.get_by_label("Value subject").select_option("order")
    for text, said in (
        ('{"id": 1, "item": 7}', re.compile("The value does not fit .*item")),
        ('{"id": 0.12345678901234567891}', "which would be rounded"),
        (f'{{"id": {BIG}, "item": "<b>tea</b>"}}', "Written as 0:0."),
    ):
        fill(page, "Value", text)
        press(page, "Send")
        expect(page.locator("output")).to_contain_text(said)
    page.get_by_role("link", name="0:0").click()
    expect(page.locator("pre")).to_have_text(f'{{ "id": {BIG}, "item": "<b>tea</b>" }}')
    expect(page.get_by_role("link", name="schema 1")).to_have_attribute("href", "#/schemas?id=1")
    page.get_by_role("link", name="Send again").click()
    typed = page.get_by_role("textbox", name="Value", exact=True)
    typed.fill(typed.input_value().replace("<b>tea</b>", "rum"))
    press(page, "Send")
    expect(page.get_by_text("Written as 0:1.")).to_be_visible()
    page.goto(f"{api.url}/#/topics/t")
    expect(values(page)).to_have_text(
        [f'schema 1 {{"id":{BIG},"item":"{item}"}}' for item in ("rum", "<b>tea</b>")]
    )


def test_a_user_is_told_what_he_may_not_do(secured, open_page):
    url = secured.web.url
    secured.new_user("bob", allowing("bob", Operation.DESCRIBE, Resource.TOPIC, "orders"))
    Http(url, "admin").produce("orders", *numbered([1]))
    page = open_page(url, "topics/orders", user="ann")
    expect_numbers(page, [1])
    page.goto(f"{url}/#/topics/orders/produce?copy=0:0")
    press(page, "Send")
    expect(page.get_by_text("You may not write to this topic.")).to_be_visible()
    page = open_page(url, "topics/orders", user="bob")
    expect(page.get_by_text("You may not read the records of this topic.")).to_be_visible()


def test_a_record_of_a_stock_serializer_is_shown_decoded(kafka_broker, open_page):
    stock, order = Stock(kafka_broker), {"id": 2**62 + 1, "item": "<b>tea</b>"}
    stock.write("orders", (None, order), value_by=stock.avro(ORDER))
    page = open_page(kafka_broker.http_url, "topics/orders")
    row = page.get_by_role("row").filter(has_text="schema 1")
    expect(row).to_contain_text('{"id":4611686018427387905,"item":"<b>tea</b>"}')


@pytest.mark.release  # The broker waits 8 s for a new leader.
def test_with_a_partition_offline_no_part_passes_for_the_whole(open_page):
    with EmbeddedCluster(3) as cluster:
        api = Http(cluster.http_url)
        api("POST", "/v1/topics", {"name": "t", "partitions": 3, "replication_factor": 1})
        api.produce("t", *({"value": str(n), "partition": n} for n in range(3)))
        leaders = {p["leader"]: p["partition"] for p in api.get("/v1/topics/t")["partitions"]}
        cluster.kill_node(3)
        page = open_page(api.url, "topics/t")
        expect(page.locator("#trouble")).to_contain_text(f"partition {leaders[3]} of 't'")
        expect(page.get_by_text("fill in Partition")).to_be_visible()
        expect(values(page)).to_have_count(0)
        fill(page, "Partition", str(leaders[1]))
        press(page, "Find")
        expect_numbers(page, [leaders[1]])
        expect(page.locator("#trouble")).to_be_hidden()

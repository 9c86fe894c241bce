"""What all pages share, logging in, the overview and the topics."""

import re

from playwright.sync_api import expect

from compat.console.steps import NARROW, assert_fits, follow, go
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support import groups
from tests.support.http import Http
from tests.support.oauth import WITH_OAUTH
from tests.support.registry_port import RegistryPort
from tests.support.requests import create_topic

DASH = "\N{EN DASH}"


def figure(page, title):
    return page.locator(".figure").filter(has=page.get_by_text(title, exact=True)).locator("strong")


def test_a_double_click_acts_once_even_if_the_answer_comes_between_its_clicks(api, page):
    api("POST", "/v1/topics", {"name": "t"})
    go(page, "topics/t/produce")
    value, send = page.get_by_label("Value", exact=True), page.get_by_role("button", name="Send")
    value.fill("first")
    send.click()
    expect(page.get_by_text("Written as 0:0.")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    value.fill("second")
    send.dblclick()
    expect(page.get_by_text("Written as 0:1.")).to_be_visible()
    assert api.values("t") == ["first", "second"]


def test_a_frozen_broker_is_warned_of_until_it_is_back(open_page):
    with KbrokerProcess(arguments=["--dev", "--http", "127.0.0.1:0", "--topic=t:1"]) as broker:
        url = re.search(r"are on (\S+)", broker.log())[1]
        page, banner = open_page(url, has_clock=True, viewport=NARROW), "#trouble"
        without_refresh = open_page(url, "topics/t/produce", has_clock=True)
        expect(without_refresh.get_by_text("Schemas are not validated.")).to_be_visible()
        expect(figure(page, "Cluster")).to_have_text("Healthy")
        page.get_by_role("heading", name="Brokers").scroll_into_view_if_needed()
        expect(page.get_by_role("navigation")).not_to_be_in_viewport()
        broker.freeze()
        for each in page, without_refresh:
            each.clock.run_for(45_000)
            expect(each.locator(banner)).to_be_in_viewport(ratio=1)
            expect(each.locator(banner)).to_have_text(re.compile(r"not answer.* \d\d s old"))
        expect(figure(page, "Cluster")).to_have_text("Unknown")
        broker.thaw()
        expect(page.locator(banner)).to_be_hidden()
        expect(figure(page, "Cluster")).to_have_text("Healthy")


def test_a_misspelt_setting_has_no_default_and_errors_name_no_commands(api, page):
    api("POST", "/v1/topics", {"name": "t"})
    go(page, "topics/t/settings")
    page.get_by_label("Setting").fill("retension.ms")
    page.get_by_role("button", name="Restore default").click()
    expect(page.locator("output .bad")).to_contain_text("did you mean retention.ms?")
    go(page, "topics/absent/partitions")
    expect(page.locator("#trouble")).to_have_text(re.compile(r"no such topic \(\w+\)\.$"))


def test_among_300_topics(node, api, open_page):
    names = [f"{'Orders' if n % 100 == 7 else 'clicks'}-{n}" for n in range(300)]
    wire = node.connect()
    wire.call(CreateTopicsRequest([NewTopic(name, 1, 1, [], []) for name in names], 60_000))
    api.produce("Orders-107", {"value": "v"})
    page = open_page(node.web.url, "topics")
    listed = page.locator("tbody a")
    expect(page.get_by_text("1 to 100 of 300")).to_be_visible()
    expect(page.get_by_role("button", name="Create")).to_be_in_viewport()

    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("101 to 200 of 300")).to_be_visible()
    expect(listed.first).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_text("1 to 100 of 300")).to_be_visible()

    page.get_by_label("Filter").fill("oRDERS")
    page.get_by_role("button", name="Topic", exact=True).click()
    expect(listed).to_have_text(["Orders-7", "Orders-107", "Orders-207"])
    page.get_by_role("button", name="Records").dblclick()
    page.reload()
    expect(listed).to_have_text(["Orders-107", "Orders-207", "Orders-7"])
    expect(page.get_by_label("Filter")).to_have_value("oRDERS")

    page.get_by_role("link", name="Orders-7").focus()
    api.produce("Orders-7", {"value": "v"}, {"value": "v"})
    expect(listed).to_have_text(["Orders-7", "Orders-107", "Orders-207"])
    expect(page.get_by_role("link", name="Orders-7")).to_be_focused()


def test_a_redrawn_table_keeps_the_focus_and_what_was_opened(page):
    redraw = """async names => {
        const { clipped, link, refill, table } = await import("./console/dom.js");
        const columns = [["Name", n => link(n, "topics", n)], ["Text", n => clipped(n + "xyz", 2)]];
        window.part ??= document.body.appendChild(document.createElement("aside"));
        refill(window.part, table(columns, names));
    }"""
    page.evaluate(redraw, ["a", "b"])
    page.get_by_role("button", name="Show all 4 characters").last.click()
    page.evaluate(redraw, ["c", "a", "b"])
    texts = page.locator("aside td span span")
    expect(texts).to_have_text(["cx…", "ax…", "bxyz"])
    expect(page.get_by_role("button", name="Show less")).to_be_focused()


def test_numbers_stay_exact(page):
    text = '{"id":1234567890123456789,"price":1.0,"tiny":1e-400,"plain":0.5}'
    seen = page.evaluate(
        """async text => {
            const { parse, parseReply, stringify } = await import("./console/json.js");
            return [stringify(parse(text)), stringify(parseReply(text)), parseReply(text).price];
        }""",
        text,
    )
    assert seen == [text, text.replace("1.0", "1"), 1]


def test_every_page_fits_a_phone(node, api, open_page):
    name = "w" * 200
    api.produce(name, {"key": name, "value": name, "headers": {name: name}})
    groups.find_coordinator(wire := node.connect(), name)
    groups.commit(wire, name, name, 0)
    page = open_page(node.web.url, viewport=NARROW)
    tabs = [f"topics/{name}/{tab}" for tab in ("records", "partitions", "settings")]
    for address in "", "topics", "groups", f"groups/{name}", *tabs:
        go(page, address)
        expect(page.locator("tbody tr").first).to_be_visible()
        expect(page.get_by_text(name).first).to_be_visible()
        assert_fits(page)
    sections = page.locator("header nav a").evaluate_all("all => all.map(a => a.hash.slice(2))")
    for address in *sections, f"topics/{name}/produce":
        go(page, address)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert_fits(page)


def test_a_topic_says_whether_it_validates_and_links_to_its_subjects(node, api, page):
    create_topic(node.connect(), "orders")
    registry = RegistryPort(node.web.url, prefix="/v1/registry")
    for subject in "orders-value", "orders-eu-value", ":.dev:orders-key":
        registry("POST", f"/subjects/{subject}/versions", {"schema": '"string"'})
    go(page, "topics/orders/settings")
    line = page.locator(".schema-line")
    expect(line).to_contain_text("Schemas are not validated.")
    expect(line.get_by_role("link")).to_have_text([":.dev:orders-key", "orders-value"])
    expect(line.get_by_role("link").last).to_have_attribute("href", "#/schemas/orders-value")
    page.get_by_label("Setting").fill("confluent.value.schema.validation")
    page.get_by_label("Value").fill("true")
    page.keyboard.press("Enter")
    expect(line).to_contain_text("Validates values")


def test_a_token_opens_the_console_until_it_expires(open_page):
    def log_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    with EmbeddedBroker(WITH_OAUTH, topics=["orders"]) as broker:
        page = open_page(broker.http_url, "topics")
        topic = page.get_by_role("link", name="orders")
        log_in("not.a.token")
        expect(page.locator("output .bad")).to_contain_text("token")
        log_in(broker.oauth_token("ann", ttl_s=600))
        expect(topic).to_be_visible()
        page.reload()
        expect(topic).to_be_visible()
        assert page.url == f"{broker.http_url}/#/topics"
        broker.advance_clock(601)
        expect(page.get_by_text("You were logged out: the token has expired")).to_be_visible()
        log_in(f"Bearer {broker.oauth_token('ann')}")
        expect(topic).to_be_visible()
        follow(page, "Log out")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Log in")


def test_a_user_with_few_rights_sees_the_rest(secured, open_page):
    Http(secured.web.url, "admin").produce("orders", {"value": "v"})
    page = open_page(secured.web.url, user="ann")
    expect(figure(page, "Cluster")).to_have_text("Healthy")
    expect(figure(page, "Stored")).to_have_text(DASH)
    expect(page.get_by_text("You are ann.")).to_be_visible()
    go(page, "topics")
    expect(page.get_by_role("cell")).to_have_text(["orders", "1", "1", DASH, re.compile(".")])
    expect(page.get_by_text("you may not describe the cluster")).to_be_visible()
    go(page, "topics/orders/settings")
    expect(page.get_by_text("You may not see whether it validates")).to_be_visible()
    expect(page.get_by_text("You may not see its settings.")).to_have_count(2)
    page.get_by_label("Type its name").fill("orders")
    page.keyboard.press("Enter")
    expect(page.locator("output .bad")).to_contain_text("lacks a right")
    expect(page.locator("#trouble")).to_be_hidden()


def test_with_a_node_down_no_part_passes_for_the_whole(open_page):
    with EmbeddedCluster(3) as cluster:
        api = Http(cluster.http_url)
        api("POST", "/v1/topics", {"name": "t", "partitions": 3, "replication_factor": 1})
        api.produce("t", *({"value": "v", "partition": n} for n in range(3)))
        cluster.kill_node(3)
        page = open_page(api.url)
        expect(figure(page, "Cluster")).to_have_text("Partly offline")
        expect(figure(page, "Brokers up")).to_have_text("2 of 3")
        expect(figure(page, "Stored")).to_have_text("≥ 138 B")
        row = page.get_by_role("row").filter(has_text="1 offline")
        expect(row.get_by_role("cell")).to_have_text(["t1 offline", "3", "≥ 2", "≥ 138 B", DASH])
        assert_fits(page)
        page.get_by_role("row", name="without a leader").get_by_role("link").click()
        cells = page.get_by_role("row", name="none").locator(".number")
        expect(cells).to_have_text([DASH] * 3)
        expect(page.locator("#trouble")).to_be_hidden()

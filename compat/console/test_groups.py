"""Groups, queues and the charts of the last hour, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from compat.console.steps import MARKUP, assert_fits, follow, go
from kbroker.extensions.http.history.series import STEP_MS
from kbroker.protocol.classic_consumer import ClassicAssignment
from kbroker.protocol.codec import encode
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.testing import EmbeddedCluster
from tests.support import groups
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.requests import create_topic
from tests.support.sharing import FROM_THE_START, REJECT, WireShareConsumer, configure
from tests.support.waiting import wait_until


@pytest.fixture
def wire(node, api):
    """Each of two partitions has five records, and the group has committed 3 in the first."""
    create_topic(wire := node.connect(), "t", 2)
    api.produce("t", *({"value": "v", "partition": n % 2} for n in range(10)))
    groups.find_coordinator(wire, "g")
    groups.commit(wire, "g", "t", 3)
    return wire


def commits(wire):
    return [groups.committed(wire, "g", "t", n).committed_offset for n in range(2)]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def lag(page):
    return page.locator(".figure", has_text="Lag").locator("strong")


def preview(page, to):
    page.get_by_label("To", exact=True).fill(to)
    button(page, "Preview").click()
    return page.locator(".preview tbody td:nth-child(3)")


def posts_of(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    return posts


def test_the_whole_lag_shows_and_a_rewind_applies_its_preview_once(api, wire, open_page):
    page = open_page(api.url, "groups/g")
    expect(lag(page)).to_have_text("7")
    expect(page.get_by_role("row", name="t 1 5 no commit")).to_be_visible()
    expect(button(page, "Rewind")).to_have_count(0)
    expect(preview(page, "0s")).to_have_text(["5", "5"])
    assert_fits(page)
    api.produce("t", *[{"value": "later", "partition": 1}] * 4)
    posts = posts_of(page)
    button(page, "Rewind").dblclick()
    expect(page.get_by_text("Done.")).to_be_visible()
    expect(lag(page)).to_have_text("4")
    assert (commits(wire), len(posts)) == ([5, 5], 1)


def test_the_time_to_catch_up_counts_a_partition_without_a_commit(node, api, open_page):
    create_topic(wire := node.connect(), "t", 2)
    for index in range(2):
        api.produce("t", *[{"value": "v", "partition": index}] * 10_000)
    groups.find_coordinator(wire, "g")
    joined = wire.call(groups.join_request("g", instance_id="only", session_timeout_ms=300_000))
    held = encode(ClassicAssignment(0, [NamedPartitions("t", [0, 1])]), 0, flexible=False)
    wire.call(groups.sync_request("g", joined, {joined.member_id: held}, "only"))
    positions = iter(range(0, 10_000, 10))
    groups.commit(wire, "g", "t", next(positions), joined=joined)
    reason = open_page(api.url, "groups/g").get_by_text("it will have caught up in")

    def reads_on():
        groups.commit(wire, "g", "t", next(positions), joined=joined)
        return reason.count()

    wait_until(reads_on, 60, pause_s=0.1)
    numbers = re.findall(r"\d+", reason.inner_text().replace(",", ""))
    rate, written, seconds = map(int, numbers)
    assert written == 0 and 10_000 < rate * seconds < 25_000


def test_an_edit_or_a_moved_group_voids_the_preview(api, wire, open_page):
    page = open_page(api.url, "groups/g")
    preview(page, "noon")
    expect(page.locator("output .bad")).to_contain_text("“To” takes earliest")
    expect(preview(page, "-2")).to_have_text(["1"])
    expect(page.get_by_text("It has no commit to shift in t-1.")).to_be_visible()
    page.get_by_label("Only these partitions").fill("0")
    expect(page.get_by_text("The form has changed.")).to_be_visible()
    expect(button(page, "Rewind")).to_have_count(0)
    expect(preview(page, "offset 2")).to_have_text(["2"])
    groups.commit(wire, "g", "t", 4)
    button(page, "Rewind").click()
    expect(page.locator("output .bad")).to_contain_text("position in t-0 has changed")
    assert commits(wire) == [4, -1]


def test_content_stays_text_and_a_group_is_rewound(node, api, open_page):
    api.produce("t", {"key": MARKUP, "value": MARKUP * 9, "headers": {MARKUP: MARKUP}})
    groups.find_coordinator(wire := node.connect(), MARKUP)
    groups.commit(wire, MARKUP, "t", 1)
    follow(page := open_page(api.url), MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    preview(page, "earliest")
    follow(page, "Rewind")
    expect(page.get_by_text("Done.")).to_be_visible()
    assert groups.committed(wire, MARKUP, "t").committed_offset == 0
    page.get_by_role("link", name="0", exact=True).click()
    expect(page.locator("main")).to_contain_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text("t")
    expect(page.locator("pre")).to_have_text([MARKUP, MARKUP * 9, MARKUP])
    expect(page.locator("main img, main b")).to_have_count(0)
    follow(page, "Records from here on")
    expect(page.get_by_role("link", name="0:0")).to_be_visible()
    expect(page.locator("main img, main b")).to_have_count(0)


def test_queues_are_shown_and_dead_letters_sent_back_once(node, api, open_page):
    topic_id = create_topic(wire := node.connect(), "jobs")
    create_topic(wire, "dlq.g", 1, {"errors.deadletterqueue.group.enable": "true"})
    create_topic(wire, "later", 1, {"delay.target.topic": "jobs"})
    configure(wire, MARKUP, FROM_THE_START | {"errors.deadletterqueue.topic.name": "dlq.g"})
    api.produce("jobs", {"value": "a"}, {"value": "b"})
    api.produce("later", {"value": "c", "headers": {"deliver-after-ms": "900000"}})
    ann = WireShareConsumer(wire, MARKUP, "ann", "jobs", topic_id).enter()
    ann.take(max_wait_ms=20_000)
    ann.settle((0, 0, REJECT))
    page = open_page(api.url, "groups")
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("share group")
    go(page, "queues")
    cells = page.get_by_role("row").filter(has_text=MARKUP).get_by_role("cell")
    expect(cells).to_have_text(
        [MARKUP, "jobs", "1", "1", "1", "0", re.compile("s$"), "1", re.compile("^.$")]
    )
    expect(page.get_by_role("row", name="later jobs 1")).to_be_visible()
    page.get_by_label("Share group").fill(MARKUP)
    button(page, "Preview").click()
    expect(page.get_by_text("1 would go back to jobs.")).to_be_visible()
    assert_fits(page)
    posts = posts_of(page)
    button(page, "Send back").dblclick()
    expect(page.get_by_text("1 sent back.")).to_be_visible()
    assert (api.values("jobs"), len(posts)) == (["a", "b", "a"], 1)


def test_charts_are_filled_when_the_page_opens_and_show_gaps(tmp_path, open_page):
    with RunningNode(tmp_path, WITH_HTTP, clock=FakeClock()) as node:
        api = Http(node.web.url)
        api.produce("t", {"value": "v"})
        api("POST", "/v1/groups/g/reset", {"to": "latest", "topics": ["t"], "execute": True})
        for steps in 1, 1, 5, 1, 1:
            api.produce("t", *[{"value": "v"}] * 30)
            node.advance(steps * STEP_MS)
            wait_until(lambda: api.get("/v1/history/lag")["end_ms"] == node.clock.now_ms())
        page = open_page(api.url)
        expect(page.locator(".reading strong")).to_have_text(["3", "150"])
        for address, latest, heights in [
            ("topics/t/throughput", "3", ["4", "2", "0"]),
            ("groups/g", "150", ["200", "100", "0"]),
        ]:
            go(page, address)
            expect(page.locator(".reading strong")).to_have_text([latest])
            expect(page.locator(".heights span")).to_have_text(heights)
            expect(page.locator(".times span")).to_have_text([re.compile(r"^\d\d:\d\d$")] * 3)
            expect(page.locator(".chart polyline")).to_have_count(2)
            page.locator(".chart .gap").hover()
            expect(page.locator(".reading strong")).to_have_text("unknown")
            assert_fits(page)


def test_a_user_with_few_rights_is_told_what_is_unknown(secured, open_page):
    Http(secured.web.url, "admin").produce("secret", *[{"value": "v"}] * 5)
    groups.find_coordinator(secured.admin, "billing")
    groups.commit(secured.admin, "billing", "secret", 1)
    page = open_page(secured.web.url, "groups", user="ann")
    expect(page.get_by_role("row", name="billing unknown")).to_be_visible()
    follow(page, "billing")
    expect(lag(page)).to_have_text("unknown")
    expect(page.get_by_text("Its lag is unknown in topics that you may not see.")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("secret")
    go(page, "groups/other")
    expect(page.get_by_text("You may not see this group.")).to_be_visible()


def test_lag_on_a_node_that_is_down_is_unknown(open_page):
    with EmbeddedCluster(3, {"offsets.topic.num.partitions": 1}) as cluster:
        api = Http(cluster.http_url)
        api("POST", "/v1/topics", {"name": "t", "partitions": 3, "replication_factor": 1})
        api.produce("t", *({"value": "v", "partition": n % 3} for n in range(30)))
        api("POST", "/v1/groups/g/reset", {"offset": 4, "topics": ["t"], "execute": True})
        cluster.stop_node(3)
        page = open_page(api.url, "groups/g")
        expect(lag(page)).to_have_text("≥ 12")
        expect(page.get_by_role("row", name="unknown 4 unknown")).to_be_visible()
        expect(page.get_by_role("listitem").filter(has_text="no broker leads")).to_be_visible()

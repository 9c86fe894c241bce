"""`python -m compat.console.screenshot FOLDER`: pictures of the console over made-up orders.
The README's is `overview-light.png`."""

import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from compat.console.steps import WIDE
from compat.harness.browser import chromium
from kbroker.protocol.classic_consumer import ClassicAssignment
from kbroker.protocol.codec import encode
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.records import Record, build_batch
from tests.support import groups
from tests.support.clock import FakeClock
from tests.support.http import WITH_HTTP, Http
from tests.support.node import RunningNode
from tests.support.requests import create_topic, produce_request
from tests.support.waiting import wait_until

SETTINGS = WITH_HTTP | {"offsets.topic.num.partitions": 1, "group.initial.rebalance.delay.ms": 0}
TOPICS = {"orders": 3, "payments": 2, "clicks": 9}  # With their shares of the traffic.
READERS = {"billing": "orders", "ledger": "payments", "analytics": "clicks"}
PARTITIONS = 3
STEPS, STEP_MS = 58, 10_000  # A step is one point of a chart.
BILLING_STOPS_AT = 30
SESSION_MS = 2 * STEPS * STEP_MS  # The members send no heartbeats.
SETTLE_MS = 2000
PAGES = {
    "group": "groups/billing",
    "records": "topics/orders",
    "settings": "topics/orders/settings",
}


def clock_in_the_past():
    """It reaches the present with the last step."""
    return FakeClock(int(time.time() * 1000) - STEPS * STEP_MS)


def write_orders(wire, topic, partition, count, now_ms):
    """Returns the first offset."""
    records = [Record(b"%d" % n, b'{"total":%d}' % n, now_ms) for n in range(count)]
    reply = wire.call(produce_request(topic, build_batch(records), partition), 9)
    return reply.responses[0].partition_responses[0].base_offset


def join(node, wire, group, topic):
    """Makes one member that holds all partitions. Its join waits for a step of the clock."""
    groups.find_coordinator(wire, group)
    request = groups.join_request(group, instance_id="only", session_timeout_ms=SESSION_MS)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(wire.call, request)
        wait_until(lambda: node.advance(0) or answer.done())
    joined = answer.result()
    held = ClassicAssignment(0, [NamedPartitions(topic, list(range(PARTITIONS)))])
    assignments = {joined.member_id: encode(held, 0, flexible=False)}
    wire.call(groups.sync_request(group, joined, assignments, "only"))
    return joined


class Shop:
    """Each group is a little behind its topic, until billing stops committing."""

    def __init__(self, node):
        self.node, self.wire, self.api = node, node.connect(), Http(node.web.url)
        self.members = {}
        for group, topic in READERS.items():
            create_topic(self.wire, topic, PARTITIONS)
            self.members[group] = join(node, self.wire, group, topic)

    def run(self, step):
        clock = self.node.clock
        for group, topic in READERS.items():
            count = round(TOPICS[topic] * (40 + 14 * math.sin(step / 6) + 3 * math.sin(step)))
            for index in range(PARTITIONS):
                first = write_orders(self.wire, topic, index, count, clock.now_ms())
                if group != "billing" or step < BILLING_STOPS_AT:
                    read = first + count * 3 // 4
                    groups.commit(self.wire, group, topic, read, index, joined=self.members[group])
        self.node.advance(STEP_MS)
        wait_until(lambda: self.api.get("/v1/history/lag")["end_ms"] == clock.now_ms())


def photograph(page, path):
    for theme in "light", "dark":
        page.emulate_media(color_scheme=theme)
        page.screenshot(path=f"{path}-{theme}.png")


def main(folder):
    with (
        tempfile.TemporaryDirectory() as data_dir,
        RunningNode(data_dir, SETTINGS, clock=clock_in_the_past()) as node,
        chromium() as browser,
    ):
        shop = Shop(node)
        for step in range(STEPS - 1):
            shop.run(step)
        # A topic's rate takes two looks, so the page's clock makes the last step too.
        page = browser.new_page(viewport=WIDE)
        page.clock.pause_at(time.time() + 1)
        page.goto(node.web.url, wait_until="networkidle")
        shop.run(STEPS - 1)
        page.clock.fast_forward(STEP_MS)
        page.wait_for_timeout(SETTLE_MS)
        photograph(page, f"{folder}/overview")
        page.clock.resume()
        for name, path in PAGES.items():
            page.goto(f"{node.web.url}/#/{path}")
            page.wait_for_timeout(SETTLE_MS)
            photograph(page, f"{folder}/{name}")


if __name__ == "__main__":
    main(sys.argv[1])

"""A broker on a fake clock, with a topic `t` and a share group `g`."""

from kbroker.protocol.records import Record, build_batch
from tests.support import requests, transactional
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.sharing import FROM_THE_START, WireShareConsumer, configure
from tests.support.waiting import wait_until

SETTINGS = transactional.SETTINGS | {"group.share.session.timeout.ms": "2000000000"}
TAKES_LETTERS = {"errors.deadletterqueue.group.enable": "true"}


class QueueBroker:
    def __init__(self, folder, settings=None, **options):
        self.node = RunningNode(folder, SETTINGS | (settings or {}), clock=FakeClock(), **options)

    def __enter__(self):
        self.node.start()
        self.wire = self.node.connect()
        self.topic_id = self.create("t", {"retention.ms": -1})
        self.configure(FROM_THE_START)
        return self

    def __exit__(self, *_):
        self.node.stop()

    @property
    def now_ms(self):
        return self.node.clock.now_ms()

    def restart(self):
        self.node.restart()
        self.wire = self.node.connect()

    def create(self, name, configs=None, partitions=1):
        return requests.create_topic(self.wire, name, partitions, configs)

    def configure(self, settings, name="g", **kind):
        outcome = configure(self.wire, name, settings, **kind)
        assert not outcome.error_code, outcome.error_message

    def attempt(self, *records, topic="t", **header):
        stamped = [each._replace(timestamp=self.now_ms) for each in records]
        return requests.produce(self.wire, topic, build_batch(stamped, **header))

    def write(self, *records, **options):
        outcome = self.attempt(*records, **options)
        assert not outcome.error_code, outcome.error_message

    def fill(self, count):
        self.write(*(Record(b"k%d" % n, b"v%d" % n) for n in range(count)))

    def worker(self, name="ann", group="g"):
        return WireShareConsumer(self.node.connect(), group, name, "t", self.topic_id).enter()

    def read(self, topic, count=0, index=0):
        """The committed records, once there are as many."""

        def look():
            return transactional.read_committed(self.wire, topic, index)

        wait_until(lambda: len(look()) >= count)
        return look()

    def until(self, condition, step_ms=1000):
        """For what the broker tries again after a pause."""
        return wait_until(lambda: condition() or self.node.advance(step_ms))

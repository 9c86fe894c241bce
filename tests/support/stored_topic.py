"""A broker on a simulated disk with one topic, `t`, for tests of what is stored."""

import itertools

from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.simulated_disk import SimulatedDisk

CHECK_INTERVAL_MS = 1000


class StoredTopic:
    def __init__(self, folder, configs=None, durability="fsync", *, has_journal=True):
        """A fault aimed at a segment's sync needs no journal, which may be ready at any write."""
        self._roots = (folder / f"disk-{number}" for number in itertools.count())
        self._configs = configs
        self.settings = {
            "durability": durability,
            "log.retention.check.interval.ms": str(CHECK_INTERVAL_MS),
        }
        if not has_journal:
            self.settings["log.journal.bytes"] = "0"
        self.disk = SimulatedDisk(next(self._roots))
        self.now_ms = FakeClock().now_ms()

    def __enter__(self):
        self.start()
        self.create()
        return self

    def __exit__(self, *_):
        self.node.stop()

    @property
    def folder(self):
        return self.node.data_dir / "t-0"

    @property
    def partition(self):
        return self.node.node.replicas.of_topic("t")[0]

    def files(self, suffix):
        return sorted(self.folder.glob(f"*{suffix}"))

    def start(self):
        data_dir, clock = self.disk.root / "data", FakeClock(self.now_ms)
        self.node = RunningNode(data_dir, self.settings, clock=clock, disk=self.disk)
        self.node.start()
        self.wire = self.node.connect()

    def restart(self):
        self.node.stop()
        self.start()

    def kill(self):
        self.disk.halt()
        self.node.stop()
        self.disk.resume()

    def cut_power(self, survival=lambda path: 0):
        self.kill()
        self.disk = self.disk.after_power_cut(next(self._roots), survival)
        self.start()

    def advance(self, delta_ms):
        self.now_ms += delta_ms
        self.node.advance(delta_ms)

    def create(self):
        self.id = requests.create_topic(self.wire, "t", configs=self._configs)

    def batch(self, value, sequence=None):
        producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": sequence}
        options = {} if sequence is None else producer
        return build_batch([Record(None, value, self.now_ms)], **options)

    def send(self, value, sequence=None):
        request = requests.produce_request("t", self.batch(value, sequence))
        self.wire.send(request, requests.PRODUCE_VERSION)

    def receive(self):
        return self.wire.receive().responses[0].partition_responses[0]

    def attempt(self, value, sequence=None):
        self.send(value, sequence)
        return self.receive()

    def write(self, value, sequence=None):
        entry = self.attempt(value, sequence)
        assert entry.error_code == Error.NONE, entry.error_message
        return entry.base_offset

    def write_segments(self, values):
        """One segment each, given a `segment.ms` under 10."""
        for value in values:
            self.write(value)
            self.advance(10)

    def values(self):
        return [record.value for record in requests.read_all(self.wire, "t")]

"""A cluster whose topic `t` is compacted as fast as can be. Node 4 only coordinates."""

import time
from contextlib import suppress
from types import SimpleNamespace

from kbroker.protocol.batch import CONTROL, read_header
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.messages.produce import ProduceRequest
from kbroker.protocol.records import Record, build_batch, read_records
from tests.support import requests
from tests.support.cluster import Replicated
from tests.support.replica_files import batches_in
from tests.support.transactional import READ_COMMITTED, Transactor, read_committed
from tests.support.waiting import wait_until

COORDINATOR = 4
PADDING = b"padding"
SETTINGS = {
    "durability": "os",
    "log.cleaner.backoff.ms": 10,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}
EAGER = {
    "cleanup.policy": "compact",
    "segment.ms": 1,
    "min.cleanable.dirty.ratio": 0,
    "delete.retention.ms": 0,
}


class CompactedCluster(Replicated):
    def __init__(self, folder, settings=None):
        super().__init__(folder, COORDINATOR, SETTINGS | (settings or {}))
        self._advanced_s = 0

    def create(self, replicas=(1, 2, 3), configs=None):
        super().create(replicas, EAGER | (configs or {}))

    def advance_clock(self, seconds):
        self._advanced_s += seconds
        super().advance_clock(seconds)

    def now_ms(self):
        return int((time.time() + self._advanced_s) * 1000)

    def transactor(self, name="tx"):
        """Make the first one while every node is up."""
        wait_until(lambda: not self.call(1, FindCoordinatorRequest(name, 1), 2).error_code)
        self.move_leader("__transaction_state", 0, COORDINATOR)

        def call(request, version=None):
            def answer():
                node = self.leader("t") if isinstance(request, ProduceRequest) else COORDINATOR
                response = self.call(node, request, version)
                code = getattr(response, "error_code", None)
                return code != Error.COORDINATOR_LOAD_IN_PROGRESS and response

            return wait_until(answer)

        wire, node = SimpleNamespace(call=call), SimpleNamespace(clock=self)
        return Transactor(SimpleNamespace(wire=wire, node=node), name)

    def topic_id(self):
        return self.call(1, MetadataRequest([WantedTopic(name="t")])).topics[0].topic_id

    def put(self, key, value):
        with self.connect(self.leader("t")) as wire:
            entry = requests.produce(wire, "t", build_batch([Record(key, value, self.now_ms())]))
        assert Error(entry.error_code) == Error.NONE
        return entry.base_offset

    def pad_until(self, condition):
        """Each record closes a segment, which starts a pass of compaction."""

        def has_come():
            self.put(PADDING, b"")
            return condition()

        wait_until(has_come, pause_s=0.01)

    def stored(self, node, topic="t"):
        """The node's batches. None while it is replacing a segment."""
        with suppress(FileNotFoundError):
            return batches_in(self.data_dir(node) / f"{topic}-0")

    def lacks(self, node, offset):
        """Whether compaction has removed the record or the marker there."""
        batches = self.stored(node)
        return batches and offset not in (r.offset for b in batches for r in read_records(b))

    def last_marker(self, node):
        headers = map(read_header, wait_until(lambda: self.stored(node)))
        return max(header.base_offset for header in headers if header.attributes & CONTROL)

    def clean_offset(self, node):
        path = self.data_dir(node) / "t-0" / "cleaner-offset"
        return int(path.read_text()) if path.exists() else 0

    def compact_through(self, offset, node, passes=1):
        for _ in range(passes):
            self.pad_until(lambda offset=offset: self.clean_offset(node) > offset)
            offset = self.clean_offset(node)

    def tables(self):
        """What a `read_committed` reader makes of each replica in sync, read from that replica."""
        end_offset = self.put(PADDING, b"") + 1
        return {node: self._table(node, end_offset) for node in self.in_sync("t")}

    def _table(self, node, end_offset):
        with self.connect(node) as wire:

            def fetch_at_end():
                found = requests.fetch(wire, "t", end_offset, isolation_level=READ_COMMITTED)
                return found.high_watermark == end_offset and found

            at_end = wait_until(fetch_at_end)
            assert at_end.last_stable_offset == end_offset, f"node {node} holds readers back"
            records = read_committed(wire, offset=at_end.log_start_offset)
        table = {record.key: record.value for record in records}
        return {key: value for key, value in table.items() if value is not None and key != PADDING}

"""A transactional producer and a `read_committed` reader, request by request."""

from collections import Counter

from kbroker.protocol.batch import CONTROL, TRANSACTIONAL, split_batches
from kbroker.protocol.errors import Error
from kbroker.protocol.markers import read_marker
from kbroker.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.protocol.records import Record, build_batch, read_records
from tests.support import requests

SETTINGS = {"transaction.state.log.num.partitions": "1", "offsets.topic.num.partitions": "1"}
TIMEOUT_MS = 60_000
READ_COMMITTED = 1


class Refused(AssertionError):
    def __init__(self, code):
        super().__init__(Error(code).name)


def _accepted(entry):
    if entry.error_code:
        raise Refused(entry.error_code)
    return entry


class Transactor:
    """`host` has a `wire` and a `node`, which a restart may replace. With `v2`, as in KIP-890."""

    def __init__(self, host, name="tx", *, v2=False, timeout_ms=TIMEOUT_MS):
        self.host, self.name, self.v2 = host, name, v2
        _accepted(host.wire.call(FindCoordinatorRequest(name, 1), 2))
        request = InitProducerIdRequest(name, timeout_ms)
        response = host.wire.call(request, 4)
        if response.error_code == Error.CONCURRENT_TRANSACTIONS:  # It aborted an open one.
            response = host.wire.call(request, 4)
        self._become(_accepted(response))

    def add(self, topic="t", index=0):
        topics = [TopicPartitions(topic, [index])]
        request = AddPartitionsToTxnRequest([], self.name, self.id, self.epoch, topics)
        (result,) = self.host.wire.call(request, 3).results_by_topic_v3_and_below
        if code := result.results_by_partition[0].partition_error_code:
            raise Refused(code)

    def put(self, *pairs, topic="t", index=0):
        """One batch of keys and values. Returns its offset."""
        if not self.v2:
            self.add(topic, index)
        batch = build_batch(
            [Record(*pair, self.host.node.clock.now_ms()) for pair in pairs],
            attributes=TRANSACTIONAL,
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=self._sequences[topic, index],
        )
        request = requests.produce_request(topic, batch, index)
        request.transactional_id = self.name
        response = self.host.wire.call(request, 12 if self.v2 else 11)
        entry = _accepted(response.responses[0].partition_responses[0])
        self._sequences[topic, index] += len(pairs)
        return entry.base_offset

    def write(self, value, **where):
        return self.put((value, value), **where)

    def send_offset(self, offset, group="g", topic="t"):
        wire = self.host.wire
        _accepted(wire.call(FindCoordinatorRequest(group), 2))
        if not self.v2:
            _accepted(wire.call(AddOffsetsToTxnRequest(self.name, self.id, self.epoch, group), 3))
        topics = [TxnCommitTopic(topic, partitions=[TxnCommitPartition(0, offset)])]
        request = TxnOffsetCommitRequest(self.name, group, self.id, self.epoch, topics=topics)
        _accepted(wire.call(request, 5 if self.v2 else 3).topics[0].partitions[0])

    def end_request(self, is_commit):
        return EndTxnRequest(self.name, self.id, self.epoch, is_commit), 5 if self.v2 else 3

    def end(self, is_commit):
        response = _accepted(self.host.wire.call(*self.end_request(is_commit)))
        if self.v2:
            self._become(response)

    def commit(self):
        self.end(True)

    def abort(self):
        self.end(False)

    def state(self):
        """None once the id is forgotten."""
        (found,) = self.host.wire.call(DescribeTransactionsRequest([self.name])).transaction_states
        if found.error_code == Error.TRANSACTIONAL_ID_NOT_FOUND:
            return None
        return _accepted(found).transaction_state

    def _become(self, response):
        self.id, self.epoch = response.producer_id, response.producer_epoch
        self._sequences = Counter()


def lose_at_coordinator(node, name):
    """As a power cut can. The id's open transaction then hangs."""
    node.on_loop(lambda: node.node.transactions.shard_of(name).store(name, None))


def last_stable_offset(wire, topic="t", index=0):
    found = requests.list_offset(wire, topic, requests.LATEST, index, READ_COMMITTED)
    return _accepted(found).offset


def stable_commit(wire, group="g", topic="t"):
    """The group's offset, or None while a transaction may change it."""
    topics = [OffsetFetchTopic(topic, partition_indexes=[0])]
    response = _accepted(wire.call(OffsetFetchRequest(group, topics, require_stable=True), 7))
    (entry,) = response.topics[0].partitions
    if entry.error_code == Error.UNSTABLE_OFFSET_COMMIT:
        return None
    return _accepted(entry).committed_offset


def read_committed(wire, topic="t", index=0, offset=None, max_bytes=1 << 20):
    """The records that a consumer hands out, from `offset` to the last stable offset."""
    if offset is None:
        offset = _accepted(requests.list_offset(wire, topic, requests.EARLIEST, index)).offset
    records, options = [], {"isolation_level": READ_COMMITTED, "partition_max_bytes": max_bytes}
    while True:
        fetched = _accepted(requests.fetch(wire, topic, offset, index, **options))
        if offset >= fetched.last_stable_offset:
            assert not fetched.records
            return records
        assert fetched.records, f"a reader is stuck at {offset}"
        records += [record for record in _visible(fetched) if record.offset >= offset]
        offset = max(header.last_offset for header, _ in split_batches(fetched.records)) + 1


def committed_values(wire, topic="t", index=0, **options):
    return [record.value for record in read_committed(wire, topic, index, **options)]


def _visible(fetched):
    """Like a client, it knows of aborts only what this one response says."""
    waiting = sorted((each.first_offset, each.producer_id) for each in fetched.aborted_transactions)
    hidden = set()
    for header, batch in split_batches(fetched.records):
        while waiting and waiting[0][0] <= header.last_offset:
            hidden.add(waiting.pop(0)[1])
        if header.attributes & CONTROL:
            if not read_marker(batch).is_commit:
                hidden.discard(header.producer_id)
        elif not (header.attributes & TRANSACTIONAL and header.producer_id in hidden):
            yield from read_records(batch)

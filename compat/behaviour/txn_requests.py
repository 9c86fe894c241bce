"""A transactional producer, as scenarios drive it."""

from collections import Counter
from dataclasses import replace

from compat.behaviour.data import batch, produce_request
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import TRANSACTIONAL, split_batches
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, TxnPartitions
from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.fetch import FetchRequest
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.list_transactions import ListTransactionsRequest
from kbroker.protocol.messages.offset_fetch import OffsetFetchGroup, OffsetFetchRequest
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from tests.support.requests import LATEST

# The versions that a client of each flow sends.
FLOWS = {
    "classic": {Api.PRODUCE: 11, Api.TXN_OFFSET_COMMIT: 4, Api.END_TXN: 4},
    "v2": {Api.PRODUCE: 13, Api.TXN_OFFSET_COMMIT: 5, Api.END_TXN: 5},
}
STATES = ["empty", "ongoing", "committed", "aborted"]
COMMIT, ABORT = True, False
TRANSACTION_KEY = 1
READ_COMMITTED = 1
TIMEOUT_MS = 600_000


def await_coordinator(client, transactional_id):
    def is_loaded():
        (state,) = client.call(DescribeTransactionsRequest([transactional_id])).transaction_states
        return state.error_code in (Error.NONE, Error.TRANSACTIONAL_ID_NOT_FOUND)

    request = FindCoordinatorRequest(transactional_id, TRANSACTION_KEY)
    client.until(lambda: not client.call(request, 3).error_code)
    client.until(is_loaded)


def list_transactions(client, version=None, **filters):
    def ours(response):
        states = [s for s in response.transaction_states if client.owns(s.transactional_id)]
        return replace(response, transaction_states=states)

    client.until(lambda: not client.call(ListTransactionsRequest()).error_code)
    return client.call(ListTransactionsRequest(**filters), version, view=ours)


def read_committed(topic, offset=0, version=None, *, partition=0, **fields):
    topic.list_offset(LATEST, partition=partition, isolation=READ_COMMITTED)
    wanted = [topic.reads((partition, offset))]
    request = FetchRequest(topics=wanted, isolation_level=READ_COMMITTED, **fields)
    return topic.client.call(request, version, view=_without_later_aborts)


def _without_later_aborts(response):
    """Leaves out what `differences.ONLY_OVERLAPPING_ABORTS` is about."""
    (topic,) = response.responses
    (read,) = topic.partitions
    if read.aborted_transactions:
        ends = [h.base_offset + h.last_offset_delta for h, _ in split_batches(read.records)]
        kept = [t for t in read.aborted_transactions if t.first_offset <= max(ends, default=-1)]
        read = replace(read, aborted_transactions=kept)
    return replace(response, responses=[replace(topic, partitions=[read])])


def stable_offsets(group, topics=None, version=9):
    groups = [OffsetFetchGroup(group.id, topics=topics)]
    return group.client.call(OffsetFetchRequest(group.id, topics, groups, True), version)


class Producer:
    """It takes the id, epoch and sequences that the broker's answers give it."""

    def __init__(self, client, flow="classic", timeout_ms=TIMEOUT_MS):
        self.client = client
        self.flow = flow
        self.timeout_ms = timeout_ms
        self.name = client.name("txn")
        self.id = self.epoch = -1
        self.sequences = Counter()
        await_coordinator(client, self.name)

    @classmethod
    def started(cls, client, flow="classic", timeout_ms=TIMEOUT_MS):
        producer = cls(client, flow, timeout_ms)
        # Kafka refuses until it has its first block of ids.
        client.until(lambda: not producer.init().error_code)
        client.note("started", {"producer_id": producer.id, "epoch": producer.epoch})
        return producer

    def but(self, **changes):
        """A copy that is wrong in some way, or that is about to be left behind."""
        other = object.__new__(Producer)
        vars(other).update(vars(self), sequences=self.sequences.copy(), **changes)
        return other

    def impostors(self):
        """Each way to be mistaken for this producer."""
        unknown = Producer(self.client).name
        epochs = [self.but(epoch=self.epoch + step) for step in (-2, 1)]
        return [*epochs, self.but(id=self.id + 10**9), self.but(name=unknown), self.but(name="")]

    @property
    def identity(self):
        return self.name, self.id, self.epoch

    def reach(self, state, topic):
        """Brings a started producer to one of `STATES`."""
        with self.client.unrecorded():
            if state != "empty":
                self.send(topic)
            if state in ("committed", "aborted"):
                self.end(state == "committed")
        return self

    def init(self, version=None, *, resumes=False):
        current = (self.id, self.epoch) if resumes else (-1, -1)
        request = InitProducerIdRequest(self.name, self.timeout_ms, *current)
        return self._adopt(self.client.call(request, version))

    def partitions(self, *wanted, verify_only=False):
        """Each of `wanted` is a topic and its partitions' indexes."""
        topics = [TopicPartitions(topic.name, list(indexes)) for topic, *indexes in wanted]
        return TxnPartitions(*self.identity, verify_only, topics)

    def add(self, *wanted, version=3, verify_only=False):
        entry = self.partitions(*wanted, verify_only=verify_only)
        request = AddPartitionsToTxnRequest([entry], *self.identity, entry.topics)
        return self.client.call(request, version)

    def add_offsets(self, group, version=None):
        return self.client.call(AddOffsetsToTxnRequest(*self.identity, group.id), version)

    def header(self, topic, partition=0):
        return {
            "attributes": TRANSACTIONAL,
            "producer_id": self.id,
            "producer_epoch": self.epoch,
            "base_sequence": self.sequences[topic.name, partition],
        }

    def write(self, topic, partition=0, version=None, *, records=None, count=1, **header):
        records = records or batch(self.client, count, **self.header(topic, partition) | header)
        request = produce_request(topic.writes((partition, records)), transactional_id=self.name)
        response = self._call(request, version)
        if not response.responses[0].partition_responses[0].error_code and not header:
            self.sequences[topic.name, partition] += count
        return response

    def send(self, topic, partition=0, **options):
        """Writes as a client of its flow does."""
        if self.flow == "classic":
            self.add((topic, partition))
        return self.write(topic, partition, **options)

    def commit_offset(self, group, topic, offset, member=(-1, "", None), version=None):
        topics = [TxnCommitTopic(topic.name, topic.id, [TxnCommitPartition(0, offset)])]
        return self.commit_offsets(group, topics, member, version)

    def commit_offsets(self, group, topics, member=(-1, "", None), version=None):
        request = TxnOffsetCommitRequest(self.name, group.id, self.id, self.epoch, *member, topics)
        return self._call(request, version)

    def end(self, outcome, version=None):
        return self._adopt(self._call(EndTxnRequest(*self.identity, outcome), version))

    def describe(self):
        return self.client.call(DescribeTransactionsRequest([self.name])).transaction_states[0]

    def await_state(self, title):
        self.client.until(lambda: self.describe().transaction_state == title)

    def _call(self, request, version):
        usual = FLOWS[self.flow][Api.of(request)]
        return self.client.call(request, usual if version is None else version)

    def _adopt(self, response):
        if not response.error_code and response.producer_id >= 0:
            self.id, self.epoch = response.producer_id, response.producer_epoch
            self.sequences.clear()
        # Kafka writes the markers after it has answered.
        self.client.until(lambda: not self.describe().transaction_state.startswith("Prepare"))
        return response

"""Incremental fetch sessions: what they cost, what they must not miss, and their bounds."""

from random import Random

import pytest

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic, ForgottenTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.replication import fetch_sessions
from kbroker.replication.replica_manager import ReplicaManager
from tests.support import requests
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.waiting import wait_until

WAITING = {"min_bytes": 1, "max_wait_ms": 500}
EVICTABLE_AFTER_MS = 120_000


class Session:
    """The client's side, for one topic, by its name or its id."""

    def __init__(self, node, topic="t"):
        self.wire = node.connect()
        self.id = self.epoch = 0
        self.topic = (topic,) if isinstance(topic, str) else ("", topic)
        self._version = requests.FETCH_VERSION if isinstance(topic, str) else 16

    def send(self, offsets=None, forget=(), **options):
        positions = [
            FetchPartition(index, fetch_offset=offset, partition_max_bytes=1 << 20)
            for index, offset in (offsets or {}).items()
        ]
        request = FetchRequest(session_id=self.id, session_epoch=self.epoch, **options)
        if positions:
            request.topics = [FetchTopic(*self.topic, partitions=positions)]
        if forget:
            request.forgotten_topics_data = [ForgottenTopic(*self.topic, partitions=list(forget))]
        self.wire.send(request, self._version)
        self.epoch += 1

    def receive(self):
        response = self.wire.receive()
        self.id, self.error = response.session_id, response.error_code
        return {p.partition_index: p for topic in response.responses for p in topic.partitions}

    def fetch(self, *arguments, **options):
        self.send(*arguments, **options)
        return self.receive()


@pytest.fixture
def node(tmp_path):
    settings = {"max.incremental.fetch.session.cache.slots": "2"}
    with RunningNode(tmp_path, settings, clock=FakeClock()) as node:
        node.wire = node.connect()
        node.topic_id = requests.create_topic(node.wire, "t", 4)
        yield node


def write(node, index, value=b"x", topic="t"):
    batch = build_batch([Record(None, value, node.clock.now_ms())])
    assert requests.produce(node.wire, topic, batch, index).error_code == Error.NONE


def delete_before(node, index, offset):
    node.wire.call(
        DeleteRecordsRequest([DeleteRecordsTopic("t", [DeleteRecordsPartition(index, offset)])])
    )


def delete_topic(node):
    node.wire.call(DeleteTopicsRequest([TopicToDelete("t")]))


def opened(node, indexes=range(4), topic="t"):
    session = Session(node, topic)
    assert list(session.fetch(dict.fromkeys(indexes, 0))) == list(indexes)
    return session


def delayed_on(node, session):
    return len(node.node.fetch_sessions[session.id].watchers)


def park(node, session, *arguments, **options):
    session.send(*arguments, **WAITING | options)
    wait_until(lambda: delayed_on(node, session))


def watcher_counts(node):
    partitions = node.node.replicas.of_topic("t")
    return node.on_loop(lambda: [len(partition.watchers) for partition in partitions])


def test_an_idle_fetch_of_a_thousand_partitions_reads_none(node, monkeypatch):
    requests.create_topic(node.wire, "wide", 1000)
    session, looked_up, real = opened(node, range(1000), "wide"), [], ReplicaManager.leading
    monkeypatch.setattr(
        ReplicaManager, "leading", lambda *call: looked_up.append(call[2]) or real(*call)
    )
    park(node, session)
    node.advance(500)
    assert len(session.wire.receive_frame()) < 30
    assert looked_up == []
    session.wire = node.connect()
    park(node, session)
    write(node, 777, topic="wide")
    assert list(session.receive()) == [777]
    assert set(looked_up) == {777}


def test_each_write_wakes_a_fetch_until_it_has_its_minimum(node):
    session = opened(node)
    for offset in (0, 3):
        park(node, session, {2: offset}, min_bytes=3000)
        for _ in range(3):
            write(node, 2, bytes(1000))
        assert len(requests.records_in(session.receive()[2].records)) == 3


def test_busy_partitions_take_turns_under_max_bytes(node):
    session, moved, served = opened(node), {}, []
    for index in [0, 1, 2, 3] * 3:
        write(node, index)
    for _ in range(12):
        (index,) = [i for i, entry in session.fetch(moved, max_bytes=1).items() if entry.records]
        served.append(index)
        moved = {index: served.count(index)}
    assert served == [0, 1, 2, 3] * 3


def test_a_new_log_start_is_reported_once(node):
    session = opened(node)
    write(node, 1)
    session.fetch({1: 1})
    delete_before(node, 1, 1)
    assert {i: entry.log_start_offset for i, entry in session.fetch().items()} == {1: 1}
    assert session.fetch() == {}


@pytest.mark.parametrize("by_id", [False, True])
def test_a_topic_is_deleted_and_made_again(node, by_id):
    session = opened(node, [0], node.topic_id if by_id else "t")
    error = Error.UNKNOWN_TOPIC_ID if by_id else Error.UNKNOWN_TOPIC_OR_PARTITION
    park(node, session)
    delete_topic(node)
    assert session.receive()[0].error_code == error
    assert session.fetch()[0].error_code == error
    requests.create_topic(node.wire, "t")
    write(node, 0)
    entry = session.fetch()[0]
    assert (entry.error_code, bool(entry.records)) == ((error, False) if by_id else (0, True))


def test_only_a_stale_session_is_evicted(node):
    stale, busy = opened(node), opened(node)
    node.advance(EVICTABLE_AFTER_MS - 1)
    busy.fetch()
    assert opened(node).id == 0
    node.advance(1)
    assert opened(node).id != 0
    stale.fetch()
    busy.fetch()
    assert (stale.error, busy.error) == (Error.FETCH_SESSION_ID_NOT_FOUND, Error.NONE)
    assert watcher_counts(node) == [2] * 4


def test_the_partitions_in_all_sessions_are_bounded(node, monkeypatch):
    monkeypatch.setattr(fetch_sessions, "MAX_PARTITIONS_IN_SESSIONS", 5)
    first = opened(node)
    assert opened(node, [0, 1]).id == 0
    growing = opened(node, [0])
    growing.fetch({1: 0})
    assert growing.error == Error.FETCH_SESSION_ID_NOT_FOUND
    assert watcher_counts(node) == [1] * 4
    first.fetch(forget=[3])
    assert opened(node, [0, 1]).id != 0


def test_a_session_keeps_no_name_that_a_topic_cannot_have(node):
    assert opened(node, topic="x" * 250).id == 0
    session = opened(node, topic="x" * 249)
    assert session.id != 0
    session.topic = ("x" * 250,)
    session.fetch({0: 0})
    assert session.error == Error.FETCH_SESSION_ID_NOT_FOUND


def test_no_watcher_outlives_its_use(node):
    session = opened(node)
    park(node, session)
    session.wire.close()
    wait_until(lambda: not delayed_on(node, session))
    session.wire = node.connect()
    session.fetch(forget=[0])
    assert watcher_counts(node) == [0, 1, 1, 1]
    write(node, 1)
    assert watcher_counts(node) == [0, 0, 1, 1]
    session.epoch = -1
    session.fetch({0: 0})
    assert watcher_counts(node) == [0] * 4


def test_a_fetch_that_is_delayed_on_a_closed_session_leaves_no_watcher(node):
    session = opened(node)
    park(node, session, {0: 0})
    closer = Session(node)
    closer.id, closer.epoch = session.id, -1
    closer.fetch()
    node.advance(500)
    session.receive()
    assert session.id == 0
    assert watcher_counts(node) == [0] * 4


@pytest.mark.parametrize("seed", range(4))
def test_a_session_tells_what_full_fetches_would(node, seed):
    def state(entry):
        return entry.error_code, entry.high_watermark, entry.log_start_offset

    # Partition 4 does not exist. Partition 0 is never forgotten, since that could end the session.
    random, session, full = Random(seed), Session(node), Session(node)
    offsets = dict.fromkeys(range(5), 0)
    known = {index: state(entry) for index, entry in session.fetch(offsets).items()}
    for _ in range(150):
        index, moved, forget = random.randrange(4), {}, []
        match random.choices(["write", "cut", "seek", "forget", "recreate"], [20, 3, 8, 3, 1])[0]:
            case "write":
                write(node, index, random.randbytes(8))
            case "cut":
                delete_before(node, index, random.randrange(6))
            case "seek":
                moved[index] = random.randrange(8)
            case "forget":
                forget = [index + 1]
            case "recreate":
                delete_topic(node)
                requests.create_topic(node.wire, "t", 4)
        for each in offsets.keys() - moved.keys():
            if random.random() < 0.5 and known[each][1] > offsets[each]:
                moved[each] = known[each][1]
        offsets = {i: offset for i, offset in (offsets | moved).items() if i not in forget}
        news = session.fetch(moved, forget)
        known = {i: state(news[i]) if i in news else known[i] for i in offsets}
        full.epoch = -1
        expected = full.fetch(offsets)
        assert known == {i: state(entry) for i, entry in expected.items()}
        assert {i: bytes(e.records) for i, e in news.items() if e.records or e.error_code} == {
            i: bytes(e.records) for i, e in expected.items() if e.records or e.error_code
        }

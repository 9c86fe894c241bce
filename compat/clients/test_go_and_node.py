"""sarama, kafka-go, franz-go and KafkaJS.

`make release` runs each test on Kafka too, so what is expected here is what Kafka does, a
client's faults included.
"""

import re

import pytest

from compat.behaviour import brokers
from compat.clients.driven import CLIENTS, ClientExitedError, DrivenClient
from compat.clients.prepared_topic import SEGMENT_MS, PreparedTopic
from compat.clients.stored import stored_codecs
from kbroker.protocol.compression import Codec
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from tests.support import stock
from tests.support.waiting import wait_until
from tests.support.wire import Wire

TRANSACTIONAL_CLIENTS = "sarama", "franz-go", "kafkajs"
CODECS = "gzip", "snappy", "lz4", "zstd"
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}


@pytest.fixture(
    scope="module",
    params=[brokers.kbroker, pytest.param(brokers.kafka, marks=pytest.mark.release)],
)
def broker(request):
    with request.param() as broker:
        yield broker
        assert "Traceback" not in broker.log()


@pytest.fixture
def topic(broker):
    return PreparedTopic(broker)


def producer(client, topic, **options):
    return DrivenClient(client, "produce", bootstrap=topic.address, topic=topic.name, **options)


def consumer(client, topic, role="consume", **options):
    place = {"bootstrap": topic.address, "topic": topic.name, "group": topic.name}
    return DrivenClient(client, role, **place, **options)


def records(*values):
    return [{"key": "k", "value": value} for value in values]


def eventually(read, expected):
    try:
        wait_until(lambda: read() == expected, pause_s=0.05)
    except AssertionError:
        assert read() == expected


@pytest.mark.parametrize("client", CLIENTS)
def test_reads_what_it_produced(topic, client):
    sent = [
        {"key": "a", "value": "größer " * 1000, "headers": {"h": "1"}},
        {"key": None, "value": "", "headers": {}},
        {"key": "a", "value": None, "headers": {}},
    ]
    with producer(client, topic) as writer:
        assert writer.send(*sent) is None
        writer.stop()
    with consumer(client, topic) as reader:
        read = reader.take(3)
    witnessed = [each[2:4] for each in stock.contents(topic.address, topic.name)]
    assert witnessed == [(b"a", sent[0]["value"].encode()), (None, b""), (b"a", None)]
    if client == "kafka-go":  # Its reader turns an empty value into a null one.
        sent[1]["value"] = None
    assert read == [each | {"partition": 0, "offset": n} for n, each in enumerate(sent)]


@pytest.mark.parametrize(
    ("client", "codec"),
    # KafkaJS has only gzip built in.
    [(c, codec) for c in CLIENTS for codec in CODECS if c != "kafkajs" or codec == "gzip"],
)
def test_compresses(broker, topic, client, codec):
    values = [f"{number} {'compressible ' * 20}" for number in range(100)]
    with producer(client, topic, codec=codec) as writer:
        assert writer.send(*records(*values)) is None
        eventually(topic.values, values)  # kafka-go asks for no acknowledgement.
    assert stored_codecs(broker, topic.name) == {codec}


@pytest.mark.parametrize("client", CLIENTS)
def test_second_member_takes_a_partition_from_where_the_first_committed(broker, client):
    topic = PreparedTopic(broker, partitions=2)

    def write(value):
        for partition in 0, 1:
            topic.write(f"k={value}", partition=partition)

    write("before")
    with consumer(client, topic) as first:
        assert sorted(first.take(2, "partition", "value")) == [(0, "before"), (1, "before")]
        eventually(topic.committed, [1, 1])
        with consumer(client, topic) as second:
            eventually(topic.shares, [1, 1])
            write("after")
            read = first.take(1, "partition", "value") + second.take(1, "partition", "value")
            assert sorted(read) == [(0, "after"), (1, "after")]
            eventually(topic.committed, [2, 2])


# The last two close only when their waiting fetch returns, after five to ten seconds.
@pytest.mark.parametrize(
    "client",
    [
        "sarama",
        "franz-go",
        pytest.param("kafka-go", marks=pytest.mark.release),
        pytest.param("kafkajs", marks=pytest.mark.release),
    ],
)
def test_commits_and_leaves_its_group_when_it_closes(topic, client):
    topic.write("k=only")
    with consumer(client, topic) as reader:
        assert reader.take(1, "value") == [("only",)]
        assert topic.shares() == [1]
        reader.stop()
    assert (topic.shares(), topic.committed()) == ([], [1])


@pytest.mark.parametrize("client", TRANSACTIONAL_CLIENTS)
def test_commits_aborts_and_copies_with_offsets_in_the_transaction(broker, topic, client):
    with producer(client, topic, transactional_id=topic.name) as writer:
        assert writer.send(*records("first")) is None
        assert writer.send(*records("aborted"), abort=True) is None
        assert writer.send(*records("second")) is None
        writer.stop()
    stored = stock.values(topic.address, topic.name, "read_uncommitted")
    assert stored == [b"first", b"aborted", b"second"]

    target = PreparedTopic(broker)
    options = {"target": target.name, "transactional_id": target.name, "read_committed": True}
    with consumer(client, topic, "copy", **options) as copier:
        assert copier.take(2, "offset", "value") == [(0, "first"), (4, "second")]
    eventually(target.values, ["first", "second"])
    # franz-go commits past the last marker, if it had been written by the time of the fetch.
    assert topic.committed() in ([[5], [6]] if client == "franz-go" else [[5]])


def test_kafka_go_shows_aborted_records_and_markers_although_it_reads_committed(topic):
    for value, end in ("first", "commit"), ("aborted", "abort"), ("second", "commit"):
        writer = stock.open_transaction(topic.address, topic.name, topic.name, value)
        getattr(writer, f"{end}_transaction")()
    with consumer("kafka-go", topic, read_committed=True) as reader:
        read = reader.take(6, "offset", "value")
    assert read[::2] == [(0, "first"), (2, "aborted"), (4, "second")]


@pytest.mark.parametrize("committed", [None, 5], ids=["from the start", "from a gap"])
@pytest.mark.parametrize("client", CLIENTS)
def test_reads_a_compacted_topic_to_its_end(topic, client, committed):
    topic.configure({"segment.ms": SEGMENT_MS})
    topic.write("a=0", "b=1")  # It goes whole.
    topic.write("a=2", "c=3", "a=4", "b=5")  # It loses both ends.
    topic.write("d=6", "a=7", "b", "e=9", attributes=Codec.GZIP)
    topic.write("a=10", "e=11")
    topic.write("z=12", segment=1)
    topic.configure(COMPACTED)
    eventually(topic.batch_shapes, [(2, 1), (6, 2), (10, 2), (12, 1)])
    kept = [(3, "3"), (6, "6"), (8, None), (10, "10"), (11, "11"), (12, "12")]
    if committed:
        stock.commit(topic.address, topic.name, topic.name, committed)
        del kept[0]

    with consumer(client, topic) as reader:
        assert reader.take(len(kept), "offset", "value") == kept
        topic.write("z=13", segment=1)
        assert reader.take(1, "offset", "value") == [(13, "13")]


@pytest.mark.parametrize("client", CLIENTS)
def test_passes_batches_that_compaction_emptied(topic, client):
    """Each idempotent producer's last batch stays, even without records."""
    topic.configure({"segment.ms": SEGMENT_MS})
    topic.write("b=0")
    with Wire(topic.address) as wire:

        def new_producer():
            reply = wire.call(InitProducerIdRequest(None, 60_000))
            return not reply.error_code and reply

        for offset in 1, 2:
            producer_id = wait_until(new_producer).producer_id
            topic.write(f"a={offset}", producer_id=producer_id, producer_epoch=0, base_sequence=0)
    topic.write("a=3")
    topic.write("z=4", segment=1)
    topic.configure(COMPACTED)
    eventually(topic.batch_shapes, [(0, 1), (1, 0), (2, 0), (3, 1), (4, 1)])

    with consumer(client, topic) as reader:
        if client == "kafka-go":  # It cannot read two empty batches in a row.
            with pytest.raises(ClientExitedError, match="panic: markRead: negative count"):
                reader.take(3)
        else:
            assert reader.take(3, "offset", "value") == [(0, "0"), (3, "3"), (4, "4")]


@pytest.mark.parametrize("client", CLIENTS)
def test_producer_goes_on_in_a_topic_that_was_created_again(topic, client):
    with producer(client, topic) as writer:
        assert writer.send(*records("old")) is None
        eventually(topic.values, ["old"])
        topic.recreate()
        if client == "franz-go":  # It fails on purpose, until the application purges the topic.
            assert "UNKNOWN_TOPIC_ID" in writer.send(*records("refused"))

        def is_sent():
            error = writer.send(*records("new"))
            # kafka-go's cached metadata may date from the moment when the topic was gone.
            assert not error or (client == "kafka-go" and "Unknown Topic Or Partition" in error)
            return not error

        wait_until(is_sent, pause_s=0.1)
        eventually(topic.values, ["new"])


@pytest.mark.parametrize("client", CLIENTS)
def test_consumer_goes_on_in_a_topic_that_was_created_again(topic, client):
    topic.write("k=old", "k=old")
    with consumer(client, topic) as reader:
        assert reader.take(2, "value") == [("old",), ("old",)]
        eventually(topic.committed, [2])
        topic.recreate()
        topic.write("k=0")
        if client == "franz-go":
            assert "UNKNOWN_TOPIC_ID" in reader.next_report()["error"]
        if client == "kafka-go":  # It keeps its old position, and waits for the log to reach it.
            wait_until(
                lambda: re.search("passed the last offset|Offset Out Of Range", reader.log())
            )
            topic.write("k=1", "k=2")
            assert reader.take(1, "offset", "value") == [(2, "2")]
        else:
            assert reader.take(1, "offset", "value") == [(0, "0")]

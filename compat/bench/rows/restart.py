"""From spawning the process after a kill until every partition has all its records again."""

import time

from compat.bench import load
from compat.bench.connection import Connection, decode, encode
from compat.bench.producer_stream import ProducerStream
from compat.bench.row import Figure, Row, Setup, expect, scaled
from compat.bench.topics import create_topic, end_offsets
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from tests.support.waiting import wait_until

BATCHES, RECORDS_PER_BATCH, CONNECTIONS = 40, 250, 4
# Kafka refuses to create 10,000 partitions in one request.
TOPICS, PARTITIONS_PER_TOPIC, PARTITIONS_PER_REQUEST = 10, 1_000, 100
# Kafka syncs a snapshot for each log that it recovers, which takes minutes on a slow disk.
RESTART_TIMEOUT_S = 600


def measure(broker, scale):
    broker.start()
    topic, replies = create_topic(broker, scaled(1000, scale)), []
    batch = build_batch([Record(None, bytes(1000), int(time.time() * 1000))] * RECORDS_PER_BATCH)

    def frames(first):
        for index in [*range(first, topic.partitions, CONNECTIONS)] * BATCHES:
            data = ProduceTopic(topic_id=topic.id, partition_data=[ProducePartition(index, batch)])
            yield encode(ProduceRequest(None, -1, 30_000, [data]))

    talks = (load.saying(frames(n), replies) for n in range(min(CONNECTIONS, topic.partitions)))
    load.converse(broker, talks)
    for reply in replies:
        expect(
            decode(Api.PRODUCE, reply)[1].responses[0].partition_responses[0].error_code,
            0,
            "Produce",
        )
    return [_restart_s(broker, [(topic, [BATCHES * RECORDS_PER_BATCH] * topic.partitions)])]


def measure_many(broker, scale):
    broker.start()
    indexes, step = range(scaled(PARTITIONS_PER_TOPIC, scale)), PARTITIONS_PER_REQUEST
    topics = [create_topic(broker, len(indexes)) for _ in range(TOPICS)]
    plan = [indexes[first : first + step] for first in indexes[::step]]
    streams = [ProducerStream(broker, topic, plan, records=(1, 20)) for topic in topics]
    for stream in streams:
        load.write(broker, [stream], len(plan))
    elapsed_s = _restart_s(broker, zip(topics, (s.end_offsets for s in streams), strict=True))
    for stream in streams:
        stream.check_stored(broker)
    return [elapsed_s]


def _restart_s(broker, ends):
    """`ends` pairs each topic with its partitions' end offsets."""
    broker.kill()
    broker.launch()
    broker.await_ready(RESTART_TIMEOUT_S)
    with Connection(broker) as connection:
        for topic, whole in ends:
            wait_until(
                lambda t=topic, w=whole: end_offsets(connection, t) == w, RESTART_TIMEOUT_S, 0.05
            )
    return time.perf_counter() - broker.launched_at


ROW = Row(
    "restart",
    [Figure("Restart after a kill, 10 GB in 1,000 partitions", "s")],
    measure,
    cold=True,
    max_rehearsals=0,
    max_rounds=3,
)
MANY_PARTITIONS = Row(
    "restart-10000",
    [Figure("Restart after a kill, 10,000 written partitions", "s")],
    measure_many,
    Setup("Restart, at defaults"),
    cold=True,
    max_rehearsals=0,
    max_rounds=1,
)

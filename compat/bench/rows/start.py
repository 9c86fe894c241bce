"""From spawning the process, with no topics, to the answer to a Metadata request."""

import time

from compat.bench.connection import Connection, decode, encode
from compat.bench.row import DEFAULTS, Figure, Row, expect
from compat.bench.usage import await_quiet, rss_mb
from kbroker.protocol.apis import Api
from kbroker.protocol.messages.metadata import MetadataRequest


def measure(broker, scale):
    frame = encode(MetadataRequest(topics=[]))
    broker.start()
    with Connection(broker) as connection:
        connection.send(frame)
        reply = connection.receive()
        elapsed_s = time.perf_counter() - broker.launched_at
    _, metadata = decode(Api.METADATA, reply)
    expect(metadata.error_code, 0, "Metadata's error")
    expect([node.port for node in metadata.brokers], [broker.port], "the brokers' ports")
    await_quiet(broker)
    return elapsed_s * 1000, rss_mb(broker)


ROW = Row(
    "start",
    [Figure("Start to first answer", "ms"), Figure("RSS, idle", "MB")],
    measure,
    DEFAULTS,
    cold=True,
    max_rehearsals=0,
)

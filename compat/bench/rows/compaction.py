"""The broker's CPU for one pass of compaction over a closed segment."""

import os
import random
from functools import cache

from compat.bench import load
from compat.bench.batches import NOW_MS, batch_of, record
from compat.bench.connection import TIMEOUT_S, decode, encode
from compat.bench.row import CHECKED, Figure, Row, WrongAnswer, expect, scaled
from compat.bench.stock_client import read_partition
from compat.bench.stream import produce_request
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter
from kbroker.protocol.apis import Api
from kbroker.protocol.resources import ResourceType
from tests.support.sharing import configure
from tests.support.waiting import wait_until
from tests.support.wire import Wire

RECORDS_PER_BATCH = 135
RECORDS_PER_KEY = 4
SEGMENT_MS = 3_600_000
_UNFINISHED = ".cleaned", "swap", ".deleted"


def measure(broker, scale):
    batches, survivors = _data(scaled(5_000, scale))
    configs = {"segment.ms": SEGMENT_MS}
    with temporary_topic(broker, configs=configs) as topic, Wire(broker.bootstrap_servers) as wire:
        frames, replies = [encode(produce_request(topic, {0: each})) for each in batches], []
        load.converse(broker, [load.saying(frames, replies)])
        for reply in replies:
            (answer,) = decode(Api.PRODUCE, reply)[1].responses[0].partition_responses
            expect(answer.error_code, 0, "Produce's error")
        folder = broker.data_dir / f"{topic.name}-0"
        _sync_segments(folder)  # Both brokers sync a closed segment, which is no part of the pass.
        written = sum(map(len, batches))
        with Meter(broker) as meter:
            changed = configure(wire, topic.name, {"cleanup.policy": "compact"}, ResourceType.TOPIC)
            expect(changed.error_code, 0, "IncrementalAlterConfigs' error")
            wait_until(lambda: _has_shrunk(folder, written), timeout_s=TIMEOUT_S, pause_s=0.02)
        if read_partition(broker, topic, last_offset=survivors[-1][0]) != survivors:
            raise WrongAnswer("compaction did not leave exactly the last record of each key")
    return [meter.cpu_s / ((len(batches) - 1) * RECORDS_PER_BATCH) * 1e9]


@cache
def _data(batch_count):
    """The batches, and the offset, key and value of each record that must stay."""
    noise, batches, latest = random.Random(0), [], {}
    count = batch_count * RECORDS_PER_BATCH
    for first in range(0, count, RECORDS_PER_BATCH):
        records = []
        for delta in range(RECORDS_PER_BATCH):
            key, value = b"%010d" % noise.randrange(count // RECORDS_PER_KEY), noise.randbytes(100)
            latest[key] = first + delta, key, value
            records.append(record(delta, key, value))
        batches.append(batch_of(b"".join(records), RECORDS_PER_BATCH, NOW_MS - 2 * SEGMENT_MS))
    batches.append(batch_of(record(0, b"last", b"closes the segment"), 1))
    return batches, [*sorted(latest.values()), (count, b"last", b"closes the segment")]


def _sync_segments(folder):
    for path in folder.glob("*.log"):
        with open(path, "rb") as file:
            os.fsync(file.fileno())


def _has_shrunk(folder, written):
    try:
        sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    except FileNotFoundError:  # The broker is renaming its files.
        return False
    stored = sum(size for name, size in sizes.items() if name.endswith(".log"))
    return stored < written and not any(name.endswith(_UNFINISHED) for name in sizes)


ROW = Row(
    "compaction",
    [Figure("CPU per record, a compaction pass", "ns")],
    measure,
    CHECKED,
    max_rehearsals=5,
)

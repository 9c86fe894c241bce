"""Readers that wait at the end of every partition, and are all woken by each record."""

import contextlib
import random
import time
from functools import partial

from compat.bench import load
from compat.bench.connection import Connection, encode
from compat.bench.producer_stream import ProducerStream, fetch_request
from compat.bench.row import DEFAULTS, Figure, Row, expect, scaled
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter

READERS, PARTITIONS = 10, 8
# Long, so that only a record ends a wait, however busy the machine is.
WAIT_MS = 30_000
# No reply says that a fetch is parked; the pause gives the broker time to park them all.
PAUSE_S = 0.001


def measure(broker, scale, has_sessions):
    targets = random.Random(0).choices(range(PARTITIONS), k=scaled(500, scale))
    with temporary_topic(broker, PARTITIONS) as topic, contextlib.ExitStack() as stack:
        plan = [range(PARTITIONS), *([index] for index in targets)]
        stream = ProducerStream(broker, topic, plan, records=(1, 1))
        load.write(broker, [stream], 1)  # A log's first write also makes its files.
        producer, *readers = [stack.enter_context(Connection(broker)) for _ in range(1 + READERS)]
        fetches = _incremental_fetches if has_sessions else _full_fetches
        turns = list(zip(*(fetches(each, topic, targets) for each in readers), strict=True))
        replies = []
        with Meter(broker) as meter:
            for number, frames in enumerate(turns, start=1):
                for reader, frame in zip(readers, frames, strict=True):
                    reader.send(frame)
                time.sleep(PAUSE_S)
                producer.send(stream.produce_frames(number, 1))
                replies.append([bytes(each.receive()) for each in (producer, *readers)])
    for number, (produced, *fetched) in enumerate(replies, start=1):
        stream.check_produced(number, produced)
        for reply in set(fetched):
            stream.check_fetched(number, reply)
    return [meter.cpu_s / (len(targets) * READERS) * 1e6]


def _full_fetches(reader, topic, targets):
    offsets = dict.fromkeys(range(PARTITIONS), 1)
    for index in targets:
        yield encode(fetch_request(topic, offsets, max_wait_ms=WAIT_MS))
        offsets[index] += 1


def _incremental_fetches(reader, topic, targets):
    """Each names only the partition whose offset has moved (KIP-227)."""
    offsets, moved = dict.fromkeys(range(PARTITIONS), 1), {}
    session_id = reader.call(fetch_request(topic, offsets, session_epoch=0)).session_id
    expect(bool(session_id), True, "a fetch session")
    for epoch, index in enumerate(targets, start=1):
        session = {"session_id": session_id, "session_epoch": epoch}
        yield encode(fetch_request(topic, moved, max_wait_ms=WAIT_MS, **session))
        offsets[index] += 1
        moved = {index: offsets[index]}


ROWS = [
    Row(
        name,
        [Figure(f"CPU per fetch, {READERS} waiting readers, {how}", "µs")],
        partial(measure, has_sessions=has_sessions),
        DEFAULTS,
        max_rehearsals=6,
    )
    for name, how, has_sessions in [
        ("readers", "no sessions", False),
        ("readers-sessions", "fetch sessions", True),
    ]
]

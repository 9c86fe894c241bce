"""A bystander's writes, while another client sends 1 MB batches of tiny records without a pause."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from compat.bench import load
from compat.bench.batches import NOW_MS, TINY_RECORDS_PER_MB, batch_of, tiny_records
from compat.bench.connection import Connection
from compat.bench.row import CHECKED, Figure, Row
from compat.bench.stream import DISTINCT_BATCHES, Stream
from compat.bench.topics import COMPACTED, temporary_topic

DURATION_S = 2.5
BYSTANDER_PAUSE_S = 0.001


def measure(broker, scale):
    body = tiny_records(TINY_RECORDS_PER_MB)
    batches = [batch_of(body, TINY_RECORDS_PER_MB, NOW_MS + n) for n in range(DISTINCT_BATCHES)]
    # The large one is deleted first, since each waits for the disk to be as it found it.
    with temporary_topic(broker) as quiet, temporary_topic(broker, configs=COMPACTED) as busy:
        heavy, light = Stream(busy, batches=batches), Stream(quiet)
        deadline = time.monotonic() + DURATION_S * scale
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(_write_until, deadline, broker, heavy, pause_s=0)
            light_s = _write_until(deadline, broker, light, BYSTANDER_PAUSE_S)
        heavy_s = writer.result()
        load.read(broker, heavy, len(heavy_s))
        load.read(broker, light, len(light_s))
    p99_s = statistics.quantiles(light_s, n=100, method="inclusive")[98]
    return p99_s * 1e6, len(heavy_s) * heavy.batch_bytes / 1e6 / sum(heavy_s)


def _write_until(deadline, broker, stream, pause_s):
    """Writes one batch at a time, and returns the seconds that each took."""
    delays_s = []
    with Connection(broker) as connection:
        while len(delays_s) < 2 or time.monotonic() < deadline:
            frame = stream.produce_frames(len(delays_s), 1)
            time.sleep(pause_s)
            sent = time.perf_counter()
            connection.send(frame)
            reply = connection.receive()
            delays_s.append(time.perf_counter() - sent)
            stream.check_produced(len(delays_s) - 1, reply)
    return delays_s


ROW = Row(
    "tiny-records",
    [
        Figure("A bystander's p99 beside 1 MB batches of tiny records", "µs"),
        # A broker could spare the bystander by starving the writer.
        Figure("Those batches, to a compacted topic", "MB per second", more_is_better=True),
    ],
    measure,
    CHECKED,
    max_rehearsals=3,
    interpreted_scale=1,  # Its length is a time, whatever the broker's speed.
)

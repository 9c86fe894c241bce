"""The rows that wait for a sync, again with each of kbroker's syncs slowed."""

from compat.bench.row import Row, Setup, WrongAnswer, scaled
from compat.bench.rows import commit, flush, keyed, partitions, steady
from compat.bench.slow_sync import SYNC_MS

SETUP = Setup(
    f"At defaults, with syncs slowed to {SYNC_MS} ms", has_slow_syncs=True, shows_bare_sync=True
)


def _slowed(row, size=1, syncs=0):
    """`syncs` is the least that the row needs at full size. Every row needs some."""

    def measure(broker, scale):
        if broker.name == "Kafka":
            return row.measure(broker, scale * size)
        before, least = broker.slow_syncs.count, scaled(syncs, scale * size)
        values = row.measure(broker, scale * size)
        if (count := broker.slow_syncs.count - before) < least:
            raise WrongAnswer(f"only {count} syncs were slowed, of at least {least}")
        return values

    # The JVM is the one that the first table has warmed for these same loads.
    return Row(f"{row.name}-slowed", row.figures, measure, SETUP, max_rehearsals=1)


ROWS = [
    _slowed(partitions.ROW, 0.5),
    _slowed(keyed.LIBRDKAFKA),
    _slowed(flush.ROW, 0.3, flush.MESSAGES),
    _slowed(commit.ROW, 0.3, commit.MESSAGES),
    _slowed(steady.ROW),
]

"""The rows, in the table's order. To add one, write a module like its neighbours and list it."""

from compat.bench.rows import (
    archive,
    clients,
    cluster,
    commit,
    compacted,
    compaction,
    coordinators,
    crowd,
    flush,
    keyed,
    latency,
    memory,
    partitions,
    queue,
    read,
    readers,
    requests,
    restart,
    slowed,
    start,
    steady,
    synced,
    tiny_records,
    write,
)

AT_DEFAULTS = [
    start.ROW,
    partitions.ROW,
    *readers.ROWS,
    compacted.ROW,
    *keyed.ROWS,
    flush.ROW,
    commit.ROW,
    steady.ROW,
    *slowed.ROWS,
    cluster.MANY_PARTITIONS,
    restart.MANY_PARTITIONS,
]
RECORDS = [
    write.SMALL_BATCHES,
    write.KEYED_BATCHES,
    write.LARGE_BATCHES,
    *clients.LIBRDKAFKA,
    compaction.ROW,
    tiny_records.ROW,
]
ROWS = [
    *AT_DEFAULTS,
    requests.ROW,
    latency.ROW,
    read.ROW,
    *coordinators.ROWS,
    clients.PERF_TOOLS,
    *queue.ROWS,
    memory.ROW,
    restart.ROW,
    crowd.ROW,
    *RECORDS,
    synced.ROW,
    queue.SYNCED,
    *cluster.ROWS,
]
# Spark sets their pace, and they take long, so they run only when they are named.
ON_REQUEST = [archive.ROW]

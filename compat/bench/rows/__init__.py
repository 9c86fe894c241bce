"""The rows, in the table's order. To add one, write a module like its neighbours and list it."""

from compat.bench.rows import (
    archive,
    clients,
    cluster,
    commit,
    compaction,
    coordinators,
    crowd,
    flush,
    latency,
    memory,
    partitions,
    queue,
    read,
    readers,
    requests,
    restart,
    spread,
    start,
    synced,
    tiny_records,
    write,
)

RECORDS = [
    write.SMALL_BATCHES,
    write.KEYED_BATCHES,
    write.LARGE_BATCHES,
    *clients.LIBRDKAFKA,
    compaction.ROW,
    tiny_records.ROW,
]
ROWS = [
    start.ROW,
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
    partitions.ROW,
    *readers.ROWS,
    flush.ROW,
    commit.ROW,
    spread.ROW,
    *cluster.ROWS,
]
# Spark sets their pace, and they take long, so they run only when they are named.
ON_REQUEST = [archive.ROW]

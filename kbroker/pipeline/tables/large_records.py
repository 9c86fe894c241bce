"""Spark's limit on an Arrow batch's bytes halves its speed, as it measures the batch after each
row. Small records need no such limit, so a batch is first tried without it. The JVM then replaces
each large record by an empty marker, and a batch with a marker is read again under the limit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kbroker.pipeline.tables.decoding_task import Report
from kbroker.pipeline.tables.session import ARROW_BYTE_LIMIT

_SMALL_BYTES = 4096  # A full Arrow batch of such records has 80 MiB.
_NO_LIMIT = 2**31 - 1
_MARKER_OFFSET = -1


@contextmanager
def without_byte_limit(raw: DataFrame) -> Iterator[DataFrame]:
    """`raw` with markers, which must be computed inside the block."""
    sized = F.col("key"), F.col("value"), F.col("headers").cast("string")
    size = sum((F.coalesce(F.octet_length(each), F.lit(0)) for each in sized), F.lit(0))
    is_small = size <= _SMALL_BYTES
    kept = {name: F.when(is_small, F.col(name)) for name in ("key", "value", "headers")}
    offset = F.when(is_small, F.col("offset")).otherwise(_MARKER_OFFSET)
    settings = raw.sparkSession.conf
    limit = settings.get(ARROW_BYTE_LIMIT)
    assert limit is not None
    settings.set(ARROW_BYTE_LIMIT, _NO_LIMIT)
    try:
        yield raw.withColumns({**kept, "offset": offset})
    finally:
        settings.set(ARROW_BYTE_LIMIT, limit)


def until_marker(batches: Iterable[pa.RecordBatch], report: Report) -> Iterator[pa.RecordBatch]:
    for each in batches:
        report.is_cut_short |= pc.min(each["offset"]).as_py() == _MARKER_OFFSET
        if not report.is_cut_short:
            yield each

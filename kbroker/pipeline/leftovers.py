"""Removes the files that a killed batch left. Spark passes over them, but other readers do not."""

import logging
import posixpath

from pyspark.sql import functions as F

from kbroker.pipeline.file_log import name_within
from kbroker.pipeline.parquet_sink import ParquetSink

log = logging.getLogger("kbroker.pipeline")

_POSITION = ["topic", "partition", "offset"]
_COLUMNS = "partition INT, offset BIGINT, topic STRING, date DATE"
_SET_ASIDE = ".uncommitted"


class Leftovers:
    """The uncommitted ones among the files that are in a folder now.

    No lock is needed against another job. A batch is entered in the checkpoint before it writes,
    and is committed only once. So when every batch that has begun by now is committed, a file of
    now that is not listed never will be.
    """

    def __init__(self, sink: ParquetSink) -> None:
        self._sink = sink
        self._names = sink.parts()
        self._last_batch = sink.last_batch("offsets")

    def remove(self) -> None:
        """Does nothing while they may yet be committed. Call it again after the next batch."""
        if not self._names:
            return
        listing = self._sink.log.read()
        if listing.last_batch < self._last_batch:
            return
        names, self._names = self._names - listing.sizes.keys(), set()
        if names:
            self._remove(names, set(listing.sizes))

    def _remove(self, names: set[str], committed: set[str]) -> None:
        """A name does not tell who wrote a file, so no record is deleted that has no other copy."""
        sink, there = self._sink, self._sink.parts()
        folders = set(map(posixpath.dirname, names))
        beside = {name for name in committed & there if posixpath.dirname(name) in folders}
        copies = sink.read(beside, _COLUMNS, skip_damaged=True).withColumn("is_copy", F.lit(True))
        rows = sink.read(names & there, _COLUMNS, skip_damaged=True)
        joined = rows.withColumn("file", F.input_file_name()).join(copies, _POSITION, "left")
        counts = joined.groupBy("file").agg(F.count(F.lit(1)), F.count("is_copy")).collect()
        found = {name_within(url): (records, copied) for url, records, copied in counts}
        for name in sorted(names & there):
            file, (records, copied) = sink.place / name, found.get(name, (0, 0))
            if copied == records:
                file.remove()
                continue
            if copied:  # A reader would count these twice.
                folder, base = posixpath.split(name)
                file.rename(aside := sink.place / f"{folder}/_{base}{_SET_ASIDE}")
                file = aside
            log.warning("%s is not committed, and is kept: its records have no other copy", file)

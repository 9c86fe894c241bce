"""Merges a table's small files and removes its old ones, between batches."""

import logging
import math
import time
from pathlib import Path
from typing import Any, cast

from delta.tables import DeltaTable

from kbroker.pipeline.tables.delta_log import LOG_FOLDER
from kbroker.pipeline.tables.maintenance_policy import (
    MIN_FILES_TO_MERGE,
    TARGET_FILE_BYTES,
    LogListing,
    merge_below,
    retention_properties,
)
from kbroker.pipeline.tables.tracked_table import TrackedTable

log = logging.getLogger("kbroker.pipeline")

_LISTINGS_PER_RETENTION = 20


class Maintenance:
    def __init__(self, table: TrackedTable) -> None:
        self._table = table
        self._merged_version = -1
        self._next_listing_s = -math.inf

    def keep_history(self, keep_s: float) -> None:
        """Stores it in the table, where other runs and Delta's own commands find it."""
        transaction, wanted = self._table.begin(), retention_properties(keep_s)
        if not wanted.items() <= transaction.properties.items():
            transaction.describe(transaction.schema, wanted)
            self._table.commit(transaction, self._table.progress)

    def run(self) -> None:
        transaction = self._table.begin()
        snapshot, spark = transaction.snapshot, self._table.spark
        if time.monotonic() >= self._next_listing_s:
            logs = cast(Any, spark._jvm).org.apache.spark.sql.delta.DeltaLog
            keep_s = logs.tombstoneRetentionMillis(snapshot.metadata()) / 1000
            self._remove_old_files(time.time() - keep_s, transaction.file_count)
            self._next_listing_s = time.monotonic() + keep_s / _LISTINGS_PER_RETENTION
        if snapshot.version() != self._merged_version:
            self._merged_version = snapshot.version()
            if transaction.file_count >= MIN_FILES_TO_MERGE:
                self._merge([each.size() for each in snapshot.allFiles().collectAsList()])
            self._remove_hadoop_checksums()

    def _merge(self, sizes: list[int]) -> None:
        if limit := merge_below(sizes):
            log.debug("merging the files of %s that are below %d bytes", self._table.place, limit)
            settings = self._table.spark.conf
            settings.set("spark.databricks.delta.optimize.minFileSize", limit)
            settings.set("spark.databricks.delta.optimize.maxFileSize", TARGET_FILE_BYTES)
            self._delta_table().optimize().executeCompaction()

    def _remove_old_files(self, cutoff_s: float, used_files: int) -> None:
        table, log_folder = self._table, self._table.place / LOG_FOLDER
        times_s = log_folder.modification_times_s()
        listing = LogListing(times_s)
        data_files = sum(name.endswith(".parquet") for name in table.place.names())
        if listing.is_vacuum_due(cutoff_s, has_unused_files=data_files > used_files):
            # If another job is in a long batch, it must fail to commit the files that go now.
            table.commit(table.begin(), table.progress)
            self._vacuum()
        # Delta's own cleaning of the log leaves whole days.
        unfinished = [
            name for name, at in times_s.items() if name.endswith(".tmp") and at < cutoff_s
        ]
        for name in sorted({*listing.expired(cutoff_s), *listing.old_checksums(), *unfinished}):
            (log_folder / name).remove()

    def _vacuum(self) -> None:
        """Delta prints a line, which must not get into a command's output, such as its JSON."""
        java = cast(Any, self._table.spark._jvm)
        console = getattr(getattr(java.scala, "Console$"), "MODULE$")
        out = console.out()
        console.setOutDirect(java.java.io.PrintStream(java.java.io.ByteArrayOutputStream()))
        try:
            self._delta_table().vacuum()
        finally:
            console.setOutDirect(out)

    def _remove_hadoop_checksums(self) -> None:
        """Hadoop puts a hidden file beside each local one. Parquet has checksums of its own."""
        if self._table.place.uri.startswith("file:"):
            folder = Path(str(self._table.place))
            for each in [*folder.glob(".*.crc"), *folder.glob(f"{LOG_FOLDER}/.*.crc")]:
                each.unlink(missing_ok=True)

    def _delta_table(self) -> DeltaTable:
        return DeltaTable.forPath(self._table.spark, self._table.place.uri)

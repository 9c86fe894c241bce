"""`DIR.rejected`. Two tables cannot share a commit, so a record always enters one before it leaves
the other or counts as done, and opening repairs whatever a kill between the two commits left."""

import logging
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from kbroker.columns.raw import REJECTED_SCHEMA
from kbroker.pipeline.broker_link import Offsets
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.tables.progress import Progress
from kbroker.pipeline.tables.tracked_table import TrackedTable

log = logging.getLogger("kbroker.pipeline")

_MODE = "rejected"


class RejectedTable(TrackedTable):
    """Its ends are those of the last batch that had rejected records."""

    def __init__(self, table: TrackedTable) -> None:
        super().__init__(table.spark, f"{table.place.uri}.rejected")
        self._table = table

    def open(self, exists: bool) -> None:
        """Brings it in step with the table. `exists` is what `load` returned."""
        wanted = self._table.progress
        if not exists:
            if wanted.ends != wanted.starts:
                log.warning("%s is missing, so it starts without the earlier records", self.place)
            identity = self._table.identity._replace(mode=_MODE)
            progress = Progress(wanted.topic, retries=wanted.retries)
            self.create(identity, from_arrow_schema(REJECTED_SCHEMA), progress)
            return
        if self.progress.retries > wanted.retries:
            raise PipelineError(
                f"Records have moved from {self.place} to a newer copy of {self._table.place}: "
                "restore both from the same time, or move the rejected table away"
            )
        if any(end > wanted.ends.get(key, 0) for key, end in self.progress.ends.items()):
            self._remove_unfinished_batch()
        if self.progress.retries < wanted.retries:
            accepted = self._table.read().select("_kafka.partition", "_kafka.offset")
            same = [accepted[name] == F.col(f"old._kafka.{name}") for name in accepted.columns]
            self.finish_retry(self.read().alias("old").join(accepted, same, "left_anti"))

    def check_topic(self, topic: str, topic_id: str) -> None:
        if self.identity != (topic, topic_id, _MODE):
            raise PipelineError(
                f"{self.place} is not the rejected table of this topic: move it away, or choose "
                "another folder"
            )

    def append(self, records: DataFrame, ends: Offsets) -> None:
        """Call it before the table commits these ends."""
        transaction = self.begin()
        transaction.write_files(records)
        self.commit(transaction, self.progress.advanced(ends))

    def finish_retry(self, still_rejected: DataFrame) -> None:
        """Call it after the table has committed the others."""
        progress = replace(self.progress, retries=self._table.progress.retries)
        self.replace_rows(still_rejected, progress)

    def _remove_unfinished_batch(self) -> None:
        done = self._table.progress
        # If the batch's job still runs, it must fail to commit once these records are gone.
        self._table.commit(self._table.begin(), done)
        ends = {key: done.ends.get(key, 0) for key in self.progress.ends}
        by_partition = F.create_map(*(F.lit(n) for key in ends for n in (key[1], ends[key])))
        kept = self.read().where(F.col("_kafka.offset") < by_partition[F.col("_kafka.partition")])
        self.replace_rows(kept, replace(self.progress, ends=ends))

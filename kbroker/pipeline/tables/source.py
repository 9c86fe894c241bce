"""The topic that a table is of: its offsets, its records, and whether it is still the same log."""

import math

from pyspark.sql import DataFrame

from kbroker.columns.raw import RAW_SCHEMA
from kbroker.pipeline.archive_folder import OffsetRange
from kbroker.pipeline.broker_link import BrokerLink, Offsets, unknown_topics
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.losses import holes
from kbroker.pipeline.tables.decoded_batch import DecodedBatch
from kbroker.pipeline.tables.planning import BatchPlan

# Each task writes a file, so a small batch has one task however many partitions it reads.
_RECORDS_PER_TASK = 100_000
_SAMPLE_RECORDS = 1000


class Source:
    def __init__(self, link: BrokerLink, topic: str) -> None:
        self.link = link
        self.topic = topic
        self.topic_id = self._live_id()

    def earliest(self) -> Offsets:
        return self.link.earliest(self.link.partitions([self.topic]))

    def latest(self, read_up_to: Offsets) -> Offsets:
        """Raises unless the offsets below `read_up_to` still name the records that were read."""
        if self._live_id() != self.topic_id:
            raise PipelineError(
                f"Topic {self.topic!r} was deleted and created again, so its offsets name other "
                "records than the table's: choose another folder"
            )
        latest = self.link.latest(self.link.partitions([self.topic]))
        for key, offset in read_up_to.items():
            if (end := latest.get(key, 0)) < offset:
                raise PipelineError(
                    f"{self.topic}-{key[1]} ends at offset {end} and was read up to {offset}, so "
                    "the broker has lost records and will reuse their offsets: use a new folder"
                )
        return latest

    def records(self, plan: BatchPlan) -> DataFrame:
        tasks = math.ceil(plan.size / _RECORDS_PER_TASK)
        at_least = min(tasks, self.link.spark.sparkContext.defaultParallelism)
        split = {"minPartitions": str(at_least)} if at_least > len(plan.starts) else {}
        rows = self.link.read(plan.starts, plan.ends, **split)
        return rows.select(*RAW_SCHEMA.names).coalesce(tasks)

    def sample(self, plan: BatchPlan) -> DataFrame | None:
        """None for a batch that is cheaper to read twice."""
        if plan.size < _RECORDS_PER_TASK:
            return None
        key = max(plan.starts, key=lambda each: plan.ends[each] - plan.starts[each])
        end = min(plan.starts[key] + _SAMPLE_RECORDS, plan.ends[key])
        return self.records(BatchPlan({key: plan.starts[key]}, {key: end}, []))

    def lost_while_read(self, plan: BatchPlan, batch: DecodedBatch) -> list[OffsetRange]:
        """Whatever the log still holds was read, so only offsets below its start are looked for."""
        earliest = self.link.earliest(list(plan.starts))
        suspect = [
            (*key, start, min(earliest[key], plan.ends[key]))
            for key, start in plan.starts.items()
            if earliest[key] > start
        ]
        return holes(batch.positions(), suspect) if suspect else []

    def _live_id(self) -> str:
        if (found := self.link.topic_ids([self.topic]).get(self.topic)) is None:
            raise unknown_topics([self.topic], self.link)
        return found

"""Fetches a selection's committed records, in the order of their partitions and offsets."""

import logging
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing

import pyarrow as pa

from kbroker.client.consumer import Consumer
from kbroker.frames.background import run_ahead
from kbroker.frames.raw_records import RawRecords
from kbroker.frames.selection import Selection
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.client_security import ClientSecurity

CHUNK_BYTES = 8 * 1024 * 1024
CHUNK_RECORDS = 64 * 1024

log = logging.getLogger(__name__)


class TopicReader:
    """Partitions are read one after another. A column takes its type from the first record that has
    it, so in any other order two reads of the same topic could give different tables."""

    def __init__(
        self, selection: Selection, bootstrap_servers: str, settings: Mapping[str, str]
    ) -> None:
        self.selection = selection
        self.records_read = 0
        self._connection = (
            bootstrap_servers,
            settings.get("client.id", "kbroker"),
            ClientSecurity.of(settings),
        )
        self._ranges: dict[int, range] | None = None

    def chunks(self) -> Generator[pa.RecordBatch, None, None]:
        """Batches of `RAW_SCHEMA`. A later call stops at the same ends as the first."""
        return run_ahead(self._fetch())

    async def _fetch(self) -> AsyncGenerator[pa.RecordBatch, None]:
        self.records_read = 0
        cluster = ClusterClient(*self._connection)
        try:
            if self._ranges is None:
                self._ranges = await self.selection.offset_ranges(cluster)
            async with aclosing(self._collect(cluster, self._ranges)) as collected:
                async for records in collected:
                    for start in range(0, len(records), CHUNK_RECORDS):
                        yield records.slice(start, CHUNK_RECORDS)
                    self.records_read += len(records)
        finally:
            await cluster.close()

    async def _collect(
        self, cluster: ClusterClient, ranges: Mapping[int, range]
    ) -> AsyncGenerator[pa.RecordBatch, None]:
        topic = self.selection.topic
        records = RawRecords(topic, self.selection.times)
        for index, span in ranges.items():
            consumer = Consumer(
                cluster,
                {(topic, index): span.start},
                {(topic, index): span.stop},
                reads_on=not self.selection.has_last_offset(index),
            )
            while not consumer.is_done:
                for batch in await consumer.poll_batches(CHUNK_BYTES):
                    records.add(batch)
                    if records.size >= CHUNK_BYTES or len(records) >= CHUNK_RECORDS:
                        yield records.take()
            if lost := consumer.expired_offsets:
                log.warning("retention removed %d offsets of %s-%d during the read", lost, topic, index)
        if records:
            yield records.take()

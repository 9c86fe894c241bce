"""Fetches a selection's committed records, in the order of their partitions and offsets."""

import logging
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing

import pyarrow as pa

from kbroker.client.consumer import Consumer, FetchedBatch
from kbroker.frames.background import run_ahead
from kbroker.frames.raw_records import RawRecords
from kbroker.frames.selection import Selection
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.client_security import ClientSecurity

CHUNK_BYTES = 8 * 1024 * 1024
CHUNK_RECORDS = 64 * 1024
_FETCH_BYTES = 2 * 1024 * 1024  # A larger reply costs more CPU for each byte.

log = logging.getLogger(__name__)


class TopicReader:
    """Partitions are read one after another. A column takes its type from the first record that has
    it, so in any other order two reads of the same topic could give different tables."""

    def __init__(
        self,
        selection: Selection,
        bootstrap_servers: str,
        settings: Mapping[str, str],
        on_read: Callable[[int, int], None] = lambda done, total: None,
    ) -> None:
        """`on_read` gets counts of offsets, on another thread."""
        self.selection = selection
        client_id = settings.get("client.id", "kbroker")
        self._connection = bootstrap_servers, client_id, ClientSecurity.of(settings)
        self._on_read = on_read
        self._ranges: dict[int, range] | None = None

    def chunks(self) -> Generator[pa.RecordBatch, None, None]:
        """Batches of `RAW_SCHEMA`. A later call stops at the same ends as the first."""
        return run_ahead(self._fetch())

    async def _fetch(self) -> AsyncGenerator[pa.RecordBatch, None]:
        cluster = ClusterClient(*self._connection)
        try:
            if self._ranges is None:
                self._ranges = await self.selection.offset_ranges(cluster)
            records = RawRecords(self.selection.topic, self.selection.times)
            async with aclosing(self._batches(cluster, self._ranges)) as batches:
                async for batch in batches:
                    records.add(batch)
                    if records.size >= CHUNK_BYTES or len(records) >= CHUNK_RECORDS:
                        for chunk in _cut(records.take()):
                            yield chunk
            for chunk in _cut(records.take()) if records else ():
                yield chunk
        finally:
            await cluster.close()

    async def _batches(
        self, cluster: ClusterClient, ranges: Mapping[int, range]
    ) -> AsyncGenerator[FetchedBatch, None]:
        done, total = 0, sum(map(len, ranges.values()))
        for index, span in ranges.items():
            key = self.selection.topic, index
            reads_on = not self.selection.has_last_offset(index)
            consumer = Consumer(cluster, {key: span.start}, {key: span.stop}, reads_on=reads_on)
            while not consumer.is_done:
                for batch in await consumer.poll_batches(min(_FETCH_BYTES, CHUNK_BYTES)):
                    yield batch
                self._on_read(done + min(consumer.positions[key], span.stop) - span.start, total)
            done += len(span)
            if lost := consumer.expired_offsets:
                log.warning("retention removed %d offsets of %s-%d during the read", lost, *key)


def _cut(records: pa.RecordBatch) -> list[pa.RecordBatch]:
    """One compressed batch may hold millions of records."""
    limit = 2 * CHUNK_RECORDS
    return [records.slice(start, limit) for start in range(0, len(records), limit)]

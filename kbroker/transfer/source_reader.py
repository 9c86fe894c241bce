"""Reads a source's batches up to the ends in its metadata, while it writes and compacts."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping

from kbroker.client import configs
from kbroker.client.compaction_hold import CompactionHold
from kbroker.client.read_end import ReadEnd, gap_end
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError
from kbroker.rpc.fetch import fetch, intact_batches
from kbroker.rpc.router import Offsets, TopicPartition
from kbroker.system import seams
from kbroker.system.ids import id_text
from kbroker.transfer.contents import BatchChunk, SourceMetadata, TransferError
from kbroker.transfer.source import compacted_topics

logger = logging.getLogger(__name__)


class HoldLostError(TransferError):
    """Compaction may have removed records below an end offset, which a new hold could prevent."""


class SourceReader:
    """Where the hold does not cover a gap, it reads on and moves that end in the metadata. With
    `keeps_ends` it raises `HoldLostError` instead, unless the broker grants no holds."""

    def __init__(
        self,
        cluster: ClusterClient,
        metadata: SourceMetadata,
        hold: CompactionHold,
        *,
        keeps_ends: bool,
    ) -> None:
        self._cluster = cluster
        self._metadata = metadata
        self._hold = hold
        self._keeps_ends = keeps_ends

    async def chunks(
        self, copied: Offsets, ages_ms: Mapping[str, int], on_progress: Callable[[int, int], None]
    ) -> AsyncIterator[BatchChunk]:
        """Resumes at `copied`, whose age `ages_ms` gives by topic. Progress counts offsets."""
        metadata, extents = self._metadata, self._metadata.extents()
        firsts = {key: max(extent.start, copied.get(key, 0)) for key, extent in extents.items()}
        done, total = 0, sum(max(0, extents[key].end - first) for key, first in firsts.items())
        # Compacted topics go first, so that the hold is short, and losing it wastes little.
        for key in sorted(firsts, key=lambda each: each[0] not in metadata.compacted):
            if key[0] not in metadata.compacted:
                await self._hold.release()
            first, end = firsts[key], extents[key].end
            age_ms = ages_ms.get(key[0], 0) if copied.get(key) else 0
            async for chunk, reached in self._partition_chunks(key, first, age_ms):
                yield chunk
                on_progress(done + min(reached, end) - first, total)
            done += max(0, end - first)
        # Records are fetched by the topic's name, which may have passed to another topic.
        for name, topic in (await self._cluster.topics()).items():
            if name in metadata.topics and id_text(topic.topic_id) != metadata.topics[name].id:
                raise TransferError(f"topic {name!r} was made anew during the copy; start afresh")

    async def _partition_chunks(
        self, key: TopicPartition, position: int, age_ms: int
    ) -> AsyncIterator[tuple[BatchChunk, int]]:
        """Each chunk comes with the offset that it reaches."""
        extents = self._metadata.topics[key[0]].partitions
        planned_end, epoch = extents[key[1]].end, extents[key[1]].leader_epoch
        end, servers = ReadEnd(key, planned_end), set[int]()
        began_s, unheld_ms = seams.monotonic(), 0.0  # The longest that a tombstone had to wait.
        while position < end.offset:
            fetched = await self._fetch(key, position)
            servers.add(self._cluster.leader_of(key))
            batches = list(intact_batches(key, fetched))
            position = reached = max(position, fetched.log_start_offset)
            missing_below = 0
            for header, _ in batches:
                if reached < end.offset:
                    missing_below = gap_end(header, reached) or missing_below
                reached = header.last_offset + 1
            if missing_below and await self._may_lack_records(key, missing_below, servers):
                end.note_gap(position, fetched.high_watermark)
                unheld_ms = age_ms + 1000 * (seams.monotonic() - began_s)
            elif missing_below:
                unheld_ms = max(unheld_ms, age_ms)
            batches = [each for each in batches if each[0].base_offset < end.offset]
            epoch = max([epoch, *(header.leader_epoch for header, _ in batches)])
            start, position = min(fetched.log_start_offset, end.offset), reached
            yield BatchChunk(*key, start, b"".join(batch for _, batch in batches)), reached
        extents[key[1]] = extents[key[1]]._replace(end=end.offset, leader_epoch=epoch)
        if end.offset > planned_end:
            logger.warning(
                "%s-%d was copied up to offset %d instead of %d, so that compaction costs it no "
                "key; it may be ahead of the other topics and of the groups' offsets",
                *(*key, end.offset, planned_end),
            )
        if unheld_ms > self._metadata.compacted.get(key[0], unheld_ms):
            logger.warning(
                "%s-%d was copied over more than its delete.retention.ms, so the copy may show "
                "deleted or aborted records; raise that setting, and copy afresh",
                *key,
            )

    async def _fetch(self, key: TopicPartition, position: int) -> FetchedPartition:
        async def attempt() -> FetchedPartition:
            fetched = (await fetch(self._cluster, {key: position}, committed=False))[key]
            if fetched.log_start_offset <= position and not any(intact_batches(key, fetched)):
                # A new leader's high watermark lags for a moment.
                doing = f"read {key[0]}-{key[1]} at {position}"
                raise BrokerError(Error.OFFSET_NOT_AVAILABLE, doing)
            return fetched

        return await self._cluster.retrying(attempt)

    async def _may_lack_records(
        self, key: TopicPartition, missing_below: int, servers: set[int]
    ) -> bool:
        """Whether compaction may have made the gap after the ends were read. `servers` have served
        the partition, and one may have dropped the tombstone of a value that another gave."""
        cluster, name, node_id = self._cluster, key[0], self._cluster.leader_of(key)
        end = self._metadata.topics[name].partitions[key[1]].end
        if len(servers) == 1 and missing_below <= await self._hold.held_below(node_id, key, end):
            return False
        if name not in self._metadata.compacted:
            settings = await configs.describe(cluster, ResourceType.TOPIC, [name])
            if not compacted_topics(settings):
                return False
        if self._keeps_ends and node_id not in self._hold.unsupported_by:
            raise HoldLostError(f"broker {node_id} did not hold back compaction of {name}-{key[1]}")
        return True

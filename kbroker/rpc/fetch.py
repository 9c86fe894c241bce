"""Tailing logs as a consumer does: Fetch requests, CRC checks and the read_committed filter."""

import asyncio
from collections import deque
from collections.abc import Iterator, Mapping
from operator import attrgetter

from kbroker.protocol.batch import (
    CONTROL,
    MAGIC,
    MAGIC_POSITION,
    TRANSACTIONAL,
    BatchHeader,
    checksum,
    split_batches,
)
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.fetch import (
    FetchedPartition,
    FetchPartition,
    FetchRequest,
    FetchTopic,
)
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError, ClientError, check, check_at_leader
from kbroker.rpc.list_offsets import EARLIEST, list_offsets
from kbroker.rpc.router import IndexesByTopic, TopicPartition

_MAX_BYTES = 8 * 1024 * 1024
# Kafka never serves a batch that is larger than a quota's window, so the waiting has an end.
_THROTTLED_TRIES, _THROTTLED_MS = 3, 300_000


def fetch_request(
    wanted: Mapping[str, list[FetchPartition]], committed: bool, wait_ms: int
) -> FetchRequest:
    return FetchRequest(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=_MAX_BYTES,
        isolation_level=committed,
        topics=[FetchTopic(name, partitions=partitions) for name, partitions in wanted.items()],
    )


async def fetch(
    cluster: ClusterClient,
    positions: Mapping[TopicPartition, int],
    *,
    committed: bool,
    wait_ms: int = 0,
    partition_bytes: int = _MAX_BYTES,
) -> dict[TopicPartition, FetchedPartition]:
    """A position below the log start offset gives no records, and that offset. If a quota empties
    every response, this waits and fetches again; otherwise throttled partitions are omitted."""

    def wanted(topic: str, index: int) -> FetchPartition:
        return FetchPartition(
            index, -1, positions[topic, index], partition_max_bytes=partition_bytes
        )

    def request(led: IndexesByTopic) -> FetchRequest:
        return fetch_request({t: [wanted(t, n) for n in led[t]] for t in led}, committed, wait_ms)

    async def attempt() -> tuple[dict[TopicPartition, FetchedPartition], int]:
        found, throttle_ms = {}, 0
        for reply in await cluster.ask_leaders(positions, request):
            check(reply.error_code, "read records")
            throttle_ms = max(throttle_ms, reply.throttle_time_ms)
            for topic in reply.responses:
                for each in topic.partitions:
                    key = topic.topic, each.partition_index
                    if each.error_code == Error.OFFSET_OUT_OF_RANGE:
                        each = await _log_start_after(cluster, key, positions[key])
                    check_at_leader(each.error_code, f"read {key[0]}-{key[1]}")
                    found[key] = each
        return found, throttle_ms

    tries = waited_ms = 0
    while tries < _THROTTLED_TRIES or waited_ms < _THROTTLED_MS:
        found, throttle_ms = await cluster.retrying(attempt)
        if found or not throttle_ms:
            return found
        await asyncio.sleep(throttle_ms / 1000)
        tries, waited_ms = tries + 1, waited_ms + throttle_ms
    cause = "consumer_byte_rate leaves no room for the next batch; raise that quota"
    raise BrokerError(Error.THROTTLING_QUOTA_EXCEEDED, "read records", cause)


def intact_batches(
    key: TopicPartition, fetched: FetchedPartition
) -> Iterator[tuple[BatchHeader, memoryview]]:
    data, position = fetched.records or b"", 0
    assert isinstance(data, bytes | memoryview)
    for header, batch in split_batches(data):
        if header.magic != MAGIC:
            break
        if checksum(batch) != header.crc:
            raise ClientError(
                f"the batch at offset {header.base_offset} of {key[0]}-{key[1]} fails its CRC: "
                "restore the broker's file, or purge up to there"
            )
        yield header, batch
        position += header.size
    if len(data) > position + MAGIC_POSITION and data[position + MAGIC_POSITION] != MAGIC:
        raise ClientError(
            f"{key[0]}-{key[1]} has records in a format from before Kafka 0.11: purge those"
        )


def committed_batches(
    key: TopicPartition, fetched: FetchedPartition
) -> Iterator[tuple[BatchHeader, memoryview | None]]:
    """Control batches and aborted batches come without their bytes."""
    aborts = deque(sorted(fetched.aborted_transactions or (), key=attrgetter("first_offset")))
    aborting: set[int] = set()
    for header, batch in intact_batches(key, fetched):
        while aborts and aborts[0].first_offset <= header.last_offset:
            aborting.add(aborts.popleft().producer_id)
        if header.attributes & CONTROL:
            aborting.discard(header.producer_id)
        is_aborted = header.attributes & TRANSACTIONAL and header.producer_id in aborting
        yield header, None if is_aborted or header.attributes & CONTROL else batch


async def _log_start_after(
    cluster: ClusterClient, key: TopicPartition, position: int
) -> FetchedPartition:
    start = (await list_offsets(cluster, [key], EARLIEST, False))[key]
    if start <= position:
        raise ClientError(
            f"{key[0]}-{key[1]} ends before offset {position}: it was cut or made anew, "
            "so start again from an earlier offset"
        )
    return FetchedPartition(key[1], log_start_offset=start)

"""Keeps an idempotent producer's first batches in order when one of them is refused.

Kafka takes any sequence from a producer that a partition does not know. A batch in flight behind a
refused one can then be stored first, and the refused one is lost. So the broker remembers refusals.
The partition cannot, because the error may be that the partition does not exist yet.

An entry can be stale: another leader may have stored the batch, or its producer may have given up
on it. So a later batch is refused only once, with an error that clients retry. A client resends in
order, and if it begins with the later batch, it no longer has the earlier one.
"""

from typing import NamedTuple

from kbroker.controller.deleted_topics import last_deletion
from kbroker.controller.image import MetadataImage
from kbroker.controller.topic_names import MAX_NAME_CHARS
from kbroker.log.producer_state import is_later
from kbroker.protocol.batch import HEADER_BYTES, BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.partition import Partition
from kbroker.system.clock import Clock

MAX_REFUSED_BATCHES = 10_000

# After these, a client sends the same batch again.
_RETRIED = {
    Error.KAFKA_STORAGE_ERROR,
    Error.LEADER_NOT_AVAILABLE,
    Error.NOT_ENOUGH_REPLICAS,
    Error.NOT_LEADER_OR_FOLLOWER,
    Error.OUT_OF_ORDER_SEQUENCE_NUMBER,
    Error.REQUEST_TIMED_OUT,
    Error.UNKNOWN_TOPIC_ID,
    Error.UNKNOWN_TOPIC_OR_PARTITION,
}

_Key = tuple[str | bytes, int, int, int]  # The topic, the partition, the producer and its epoch.


class EarlierBatchRefusedError(ApiError):
    def __init__(self, header: BatchHeader, lowest: int) -> None:
        super().__init__(
            Error.NOT_LEADER_OR_FOLLOWER,
            f"Producer {header.producer_id} sent sequence {header.base_sequence} after {lowest} "
            "was refused. It must send them again, in order.",
        )


class _Refused(NamedTuple):
    lowest: int
    retried_through: int  # Up to this sequence, a batch that arrives is its producer's oldest.
    refused_ms: int


class RefusedBatches:
    def __init__(self, image: MetadataImage, expiration_ms: int, clock: Clock) -> None:
        self._image = image
        self._expiration_ms = expiration_ms
        self._clock = clock
        self._entries: dict[_Key, _Refused] = {}

    def check_first(self, partition: Partition, header: BatchHeader) -> None:
        """For a producer whose sequence the partition does not know. Append without a pause."""
        log, expired_ms = partition.log, self._clock.now_ms() - self._expiration_ms
        deletion = last_deletion(self._image, partition.topic)
        # No producer has expired from a new log, so a later sequence than 0 means that some broker
        # refused the first batch. But the producers of a deleted topic go on where they were.
        is_recreated = deletion is not None and deletion.deleted_ms > expired_ms
        log.producers.check_first(header, starts_at_zero=not (log.end_offset or is_recreated))
        keys = self._keys_of(partition, header)
        entry = self._lowest(keys, expired_ms)
        if entry and is_later(header.base_sequence, entry.retried_through):
            raise EarlierBatchRefusedError(header, entry.lowest)
        self._forget(keys)

    def note(
        self,
        topic: str | bytes,
        index: int,
        led: Partition | None,
        records: bytes | memoryview,
        error: ApiError,
    ) -> None:
        """`led` is the partition, if this broker leads it."""
        if error.code not in _RETRIED or len(records) < HEADER_BYTES or len(topic) > MAX_NAME_CHARS:
            return
        header, now_ms = read_header(records), self._clock.now_ms()
        producer_id, sequence = header.producer_id, header.base_sequence
        if producer_id < 0 or (led and led.log.producers.knows_sequence_of(producer_id)):
            return
        keys = (
            self._keys_of(led, header)
            if led
            else [(topic, index, producer_id, header.producer_epoch)]
        )
        entry = self._lowest(keys, now_ms - self._expiration_ms)
        if entry is None or not is_later(sequence, entry.retried_through):
            entry = _Refused(sequence, sequence, now_ms)
        elif isinstance(error, EarlierBatchRefusedError):
            entry = entry._replace(retried_through=sequence)
        self._forget(keys)
        self._entries[keys[0]] = entry
        if len(self._entries) > MAX_REFUSED_BATCHES:
            del self._entries[next(iter(self._entries))]

    def _lowest(self, keys: list[_Key], expired_ms: int) -> _Refused | None:
        entries = filter(None, map(self._entries.get, keys))
        return min((each for each in entries if each.refused_ms > expired_ms), default=None)

    def _forget(self, keys: list[_Key]) -> None:
        for key in keys:
            self._entries.pop(key, None)

    def _keys_of(self, partition: Partition, header: BatchHeader) -> list[_Key]:
        """Returns a key for each name and id by which a request may have referred to the topic."""
        topics: list[str | bytes] = [partition.topic, partition.log.topic_id]
        if deletion := last_deletion(self._image, partition.topic):
            topics.append(deletion.topic_id)
        return [(t, partition.index, header.producer_id, header.producer_epoch) for t in topics]

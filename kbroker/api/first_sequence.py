"""Where a producer may start in a partition that does not know it.

Kafka takes any sequence there, and so loses a refused batch when the next one overtakes it.
"""

from contextlib import suppress

from kbroker.api.call import Call
from kbroker.controller.deleted_topics import DeletedTopic, last_deletion
from kbroker.controller.topic_names import MAX_NAME_CHARS
from kbroker.log.refused_batches import TopicKeys
from kbroker.protocol.batch import HEADER_BYTES, BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.produce import ProducePartition
from kbroker.replication.partition import Partition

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


def check_first_batch(partition: Partition, header: BatchHeader, call: Call) -> None:
    """Call it with no pause before the append."""
    log = partition.log
    if log.producers.knows_sequence_of(header.producer_id):
        return
    forgotten_ms = call.scheduler.clock.now_ms() - call.config.producer_expiration_ms
    deletion = last_deletion(call.image, partition.topic)
    # No producer has expired from a new log, so a later sequence than 0 means that some broker
    # refused the first batch. But the producers of a deleted topic go on where they were.
    is_recreated = deletion is not None and deletion.deleted_ms > forgotten_ms
    log.producers.check_first(header, starts_at_zero=not (log.end_offset or is_recreated))
    keys = _keys_of(partition, deletion)
    call.refused_batches.admit(keys, partition.index, header, forgotten_ms)


def note_refusal(topic: str | bytes, data: ProducePartition, refusal: ApiError, call: Call) -> None:
    records = data.records or b""
    if refusal.code not in _RETRIED or len(records) < HEADER_BYTES or len(topic) > MAX_NAME_CHARS:
        return
    if (header := read_header(records)).producer_id < 0:
        return
    keys: TopicKeys = [topic]
    with suppress(ApiError):
        partition = call.replicas.leading(topic, data.index)
        if partition.log.producers.knows_sequence_of(header.producer_id):
            return
        keys = _keys_of(partition, last_deletion(call.image, partition.topic))
    now_ms = call.scheduler.clock.now_ms()
    forgotten_ms = now_ms - call.config.producer_expiration_ms
    call.refused_batches.note(keys, data.index, header, refusal, now_ms, forgotten_ms)


def _keys_of(partition: Partition, deletion: DeletedTopic | None) -> TopicKeys:
    return [partition.topic, partition.log.topic_id, *([deletion.topic_id] if deletion else [])]

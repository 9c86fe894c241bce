"""Produce: appends batches through `ReplicaManager`, and answers when `acks` is satisfied."""

from contextlib import suppress
from functools import partial
from operator import attrgetter

from kbroker.api.acl_rules import all_of, on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.transaction_errors import for_write
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.log.validation import RecordValidationError, only_batch
from kbroker.network.replies import CloseConnectionError, DeferredResponse
from kbroker.observe.event_bus import APPEND
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import LeaderIdAndEpoch
from kbroker.protocol.messages.produce import (
    ProducedPartition,
    ProducedTopic,
    ProducePartition,
    ProduceRequest,
    ProduceResponse,
    ProduceTopic,
    RecordError,
)
from kbroker.protocol.record_scanner import STEP_WORK
from kbroker.replication.append_queue import AppendQueue, DelayedProduce, Refusal
from kbroker.replication.partition import Partition
from kbroker.replication.partition_read import TopicKey
from kbroker.replication.pending_append import (
    WriteDeniedError,
    Writer,
    validate_in_steps,
    validate_ordinary,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.completion import Completion
from kbroker.system.steps import Steps, paced
from kbroker.transactions.metadata import ProducerIdAndEpoch
from kbroker.transactions.verification import NO_VERDICTS, PendingVerdicts, Verdicts

_OLDEST_VERSION = 3  # Older ones are advertised only because librdkafka looks for them.
_ZSTD_SINCE = 7
_LEADER_HINT_SINCE = 10
_ABORTABLE_SINCE = 11
_ADDS_ITSELF_SINCE = 12
_IDS_SINCE = 13
_ITEMS_PER_STEP = 256
# Work is counted in bytes of records. The smallest record has seven.
_WORK_PER_BATCH, _WORK_PER_STEP, _MAX_QUEUED_WORK = 512, 4 * STEP_WORK, 1024 * 1024
_NO_DATA = ProducePartition()
# Entries share these. A refusal replaces them.
_NO_RECORD_ERRORS, _NO_HINT = list[RecordError](), LeaderIdAndEpoch()
_ERROR_CODE = attrgetter("error_code")
_FLAGS_AT = 22  # The low byte of a batch's attributes.
_ERRORS_WITHOUT_START_OFFSET = {
    Error.CORRUPT_MESSAGE,
    Error.KAFKA_STORAGE_ERROR,
    Error.MESSAGE_TOO_LARGE,
    Error.RECORD_LIST_TOO_LARGE,
}

_Response = ProduceResponse | None  # None for `acks=0`.
_Outcome = ProduceResponse | Completion[ProduceResponse] | None


def handle(request: ProduceRequest, call: Call) -> Steps[Outcome[_Response]]:
    if call.version < _OLDEST_VERSION:
        raise CloseConnectionError(
            f"Produce v{call.version} carries a record format that is not served"
        )
    if call.replicas.is_changing and (yield from _precedes_leadership(request, call)):
        call.peer.receive_buffer.keep_frames()
        return call.defer(_handle_after_change(request, call))
    if (yield from _is_transactional(request)) and (
        pending := (yield from _prepare_transaction(request, call))
    ):
        call.peer.receive_buffer.keep_frames()
        return call.defer(_append_later(pending, request, call))
    return call.defer((yield from _append_all(request, call, NO_VERDICTS)))


def _precedes_leadership(request: ProduceRequest, call: Call) -> Steps[bool]:
    """Metadata names a leader before a large change has reached its partition. If this request
    were refused, the producer's next one could be stored ahead of it."""
    for topic in request.topic_data:
        for data in topic.partition_data:
            if call.replicas.is_about_to_lead(topic_key(topic, call), data.index):
                return True
            yield None
        yield None
    return False


async def _handle_after_change(request: ProduceRequest, call: Call) -> _Response:
    await call.replicas.change_ended.wait()
    outcome = await paced(handle(request, call), call.threads)
    return await outcome.wait() if isinstance(outcome, DeferredResponse) else outcome


def _append_all(request: ProduceRequest, call: Call, verdicts: Verdicts) -> Steps[_Outcome]:
    response, queue, work = ProduceResponse(), call.appends, 0
    refuse = partial(_refuse_write, response, call)
    delayed = DelayedProduce(
        response, writer_of(request, call, verdicts), request.timeout_ms, refuse
    )
    shared = call.version, request.acks, request.timeout_ms, request.transactional_id
    if queue.shared != shared:
        yield from queue.drain()
        queue.shared = shared
    add, now_ms = queue.add, call.scheduler.clock.now_ms()
    for topic in request.topic_data:
        key, entries = topic_key(topic, call), []
        for data in topic.partition_data:
            if work > _WORK_PER_STEP:
                yield from _pause(queue, work)
                work = 0
            records = data.records or b""
            entry = ProducedPartition(data.index, 0, -1, -1, -1, _NO_RECORD_ERRORS, None, _NO_HINT)
            entries.append(entry)
            if add(key, records, entry, delayed, now_ms):
                work += _WORK_PER_BATCH + len(records)
            else:
                yield from _append_alone(key, records, entry, delayed, call)
                work += _WORK_PER_STEP + 1
        if entries:
            response.responses.append(ProducedTopic(topic.name, topic.topic_id, entries))
        else:
            yield None
    queue.weight += work
    if queue.weight > _MAX_QUEUED_WORK or not _may_stay_queued(request, call):
        yield from queue.drain()
    elif call.peer.receive_buffer and _has_many_partitions(request):
        queue.drain_soon()  # The next request has begun to arrive.
    else:
        queue.start_drain()
    outcome = delayed.outcome(call.scheduler)
    if request.acks:
        return outcome
    for produced in response.responses:
        _close_if_failed(next(filter(None, map(_ERROR_CODE, produced.partition_responses)), 0))
    return None


def _pause(queue: AppendQueue, work: int) -> Steps[None]:
    queue.weight += work
    if queue.weight > _MAX_QUEUED_WORK:
        yield from queue.drain()
    yield None


def _may_stay_queued(request: ProduceRequest, call: Call) -> bool:
    """Whether later requests may be read before this one's batches are appended."""
    return (
        request.acks != 0
        and request.transactional_id is None
        and APPEND not in call.replicas.bus.wanted  # Each batch is an event of its own.
    )


def _has_many_partitions(request: ProduceRequest) -> bool:
    """The fast path joins requests for one partition, and needs an empty queue."""
    topics = request.topic_data
    return len(topics) > 1 or any(len(topic.partition_data) > 1 for topic in topics)


def _append_alone(
    key: TopicKey,
    records: bytes | memoryview,
    entry: ProducedPartition,
    delayed: DelayedProduce,
    call: Call,
) -> Steps[None]:
    yield from call.appends.drain()
    try:
        partition = call.replicas.leading(key, entry.index)
        now_ms = call.scheduler.clock.now_ms()
        if not (pending := validate_ordinary(partition, records, now_ms)):
            pending = yield from validate_in_steps(partition, *only_batch(records), now_ms)
    except ApiError as error:
        delayed.refuse(entry, key, records, error, -1)
    else:
        call.appends.append(key, partition, pending, entry, delayed)


def writer_of(request: ProduceRequest, call: Call, verdicts: Verdicts = NO_VERDICTS) -> Writer:
    return Writer(
        request.acks,
        call.authorizer,
        request.transactional_id,
        call.version >= _ZSTD_SINCE,
        call.version >= _ADDS_ITSELF_SINCE,
        partial(_check_transaction, request.transactional_id, verdicts, call),
    )


def error_response(request: ProduceRequest, error: ApiError, call: Call) -> Steps[ProduceResponse]:
    response = ProduceResponse()
    for topic in request.topic_data:
        response.responses.append(ProducedTopic(topic.name, topic.topic_id, entries := []))
        for data in topic.partition_data:
            if not request.acks:
                _close_if_failed(error.code)
            entries.append(entry := ProducedPartition(data.index, base_offset=-1))
            _refuse(entry, topic_key(topic, call), data.records or b"", error, call)
            yield None
        yield None
    return response


def topic_key(topic: ProduceTopic, call: Call) -> TopicKey:
    return topic.topic_id if call.version >= _IDS_SINCE else topic.name


def _is_transactional(request: ProduceRequest) -> Steps[bool]:
    seen = 0
    for topic in request.topic_data:
        for data in topic.partition_data or (_NO_DATA,):
            records = data.records or b""
            if len(records) >= HEADER_BYTES and records[_FLAGS_AT] & TRANSACTIONAL:
                return True
            if not (seen := seen + 1) % _ITEMS_PER_STEP:
                yield None
    return False


def _required(transactional_id: str | None) -> str:
    if transactional_id is None:
        raise ApiError(Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    return transactional_id


def _prepare_transaction(request: ProduceRequest, call: Call) -> Steps[PendingVerdicts | None]:
    yield from call.appends.drain()
    transactional_id = _required(request.transactional_id)  # Else the whole request is refused.
    partitions, producer = dict[Partition, None](), None
    for topic in request.topic_data:
        yield None
        for data in topic.partition_data:
            yield None
            with suppress(ApiError):
                _, header = only_batch(data.records)
                partition = call.replicas.leading(topic_key(topic, call), data.index)
                if header.attributes & TRANSACTIONAL and partition.topic not in INTERNAL_TOPICS:
                    producer = ProducerIdAndEpoch(header.producer_id, header.producer_epoch)
                    partitions[partition] = None
    if producer is None:
        return None
    return call.transactions.prepare_writes(
        transactional_id,
        producer,
        list(partitions),
        adds=call.version >= _ADDS_ITSELF_SINCE,
    )


async def _append_later(
    pending: PendingVerdicts, request: ProduceRequest, call: Call
) -> ProduceResponse | None:
    outcome = await paced(_append_all(request, call, await pending()), call.threads)
    return await outcome if isinstance(outcome, Completion) else outcome


def _check_transaction(
    transactional_id: str | None,
    verdicts: Verdicts,
    call: Call,
    partition: Partition,
    header: BatchHeader,
) -> None:
    producer = ProducerIdAndEpoch(header.producer_id, header.producer_epoch)
    transactional_id = _required(transactional_id)
    partition.log.producers.check_epoch(*producer)
    try:
        call.transactions.check_write(transactional_id, producer, partition, verdicts)
    except ApiError as error:
        partition.log.producers.note_refused(header)
        raise for_write(
            error,
            adds=call.version >= _ADDS_ITSELF_SINCE,
            knows_abortable=call.version >= _ABORTABLE_SINCE,
            busy=Error.NOT_ENOUGH_REPLICAS,
        ) from None


def _refuse_write(
    response: ProduceResponse,
    call: Call,
    entry: ProducedPartition,
    key: TopicKey,
    records: bytes | memoryview,
    error: Refusal,
    start_offset: int,
) -> None:
    if isinstance(error, WriteDeniedError):  # The ACL was revoked while the request paused.
        error = call.authorizer.denial(Operation.WRITE, *error.args)
    _refuse(entry, key, records, error, call)
    if error.code not in _ERRORS_WITHOUT_START_OFFSET:
        entry.log_start_offset = start_offset
    if error.code == Error.NOT_LEADER_OR_FOLLOWER and call.version >= _LEADER_HINT_SINCE:
        entry.current_leader = call.name_leader(key, entry.index, response.node_endpoints)


def _refuse(
    entry: ProducedPartition,
    key: TopicKey,
    records: bytes | memoryview,
    error: ApiError,
    call: Call,
) -> None:
    led = None
    with suppress(ApiError):
        led = call.replicas.leading(key, entry.index)
    call.replicas.refused_batches.note(key, entry.index, led, records, error)
    entry.error_code, entry.error_message = error.code, error.message
    if isinstance(error, RecordValidationError):
        entry.record_errors = [RecordError(*fault) for fault in error.faults]


def _close_if_failed(error_code: int) -> None:
    """With `acks=0`, a closed connection is the only way to tell the client."""
    if error_code:
        raise CloseConnectionError(f"a write with acks=0 met {Error(error_code).name}")


def _authorize_transaction(request: ProduceRequest, call: Call) -> Steps[None]:
    if (yield from _is_transactional(request)):
        call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id or "")


HANDLER = ApiHandler[ProduceRequest, _Response](
    handle,
    error_response,
    acl=all_of(
        _authorize_transaction,
        per_item(
            error_response,
            lambda r: r.topic_data,
            lambda r: r.responses if r else [],
            on_topic(Operation.WRITE),
        ),
    ),
    is_pipelined=True,
)

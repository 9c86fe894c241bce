"""Produce: check, append, and answer once the batches are as safe as `acks` asks."""

import asyncio
from contextlib import suppress
from functools import partial

from kbroker.api.acl_rules import all_of, on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.first_sequence import check_first_batch, note_refusal
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.leader_hints import name_leader
from kbroker.api.transaction_errors import for_write
from kbroker.config.topic import TopicConfig
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.log.validation import (
    RecordValidationError,
    is_ordinary,
    only_batch,
    stamp_append_time,
    validate,
)
from kbroker.network.replies import CloseConnectionError, DeferredResponse
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, BatchHeader
from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducedPartition,
    ProducedTopic,
    ProducePartition,
    ProduceRequest,
    ProduceResponse,
    ProduceTopic,
    RecordError,
)
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation, Resource
from kbroker.system.scheduler import resolve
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
_NO_DATA = ProducePartition()
_FLAGS_AT = 22  # The low byte of a batch's attributes.
_REFUSALS_WITHOUT_START_OFFSET = {
    Error.CORRUPT_MESSAGE,
    Error.KAFKA_STORAGE_ERROR,
    Error.MESSAGE_TOO_LARGE,
    Error.RECORD_LIST_TOO_LARGE,
}

_Response = ProduceResponse | None  # None for `acks=0`.
_Outcome = ProduceResponse | asyncio.Future[ProduceResponse] | None


def handle(request: ProduceRequest, call: Call) -> Steps[Outcome[_Response]]:
    if call.version < _OLDEST_VERSION:
        raise CloseConnectionError(
            f"Produce v{call.version} carries a record format that is not served"
        )
    if call.replicas.is_changing and (yield from _is_early(request, call)):
        call.peer.receive_buffer.keep_frames()
        return call.defer(_handle_after_change(request, call))
    if (yield from is_transactional(request)) and (
        pending := (yield from _prepare_transaction(request, call))
    ):
        call.peer.receive_buffer.keep_frames()
        return call.defer(_append_later(pending, request, call))
    return call.defer((yield from _append_all(request, call, NO_VERDICTS)))


def _is_early(request: ProduceRequest, call: Call) -> Steps[bool]:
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
    response, acks, is_first = ProduceResponse(), request.acks, True
    waits = _Waits(response, request.timeout_ms)
    first_error = 0
    for topic in request.topic_data:
        key = topic_key(topic, call)
        entries = []
        for data in topic.partition_data:
            if not is_first:
                yield None
            is_first = False
            entry = yield from _append_one(key, data, request, call, verdicts, waits)
            if entry.error_code == Error.NOT_LEADER_OR_FOLLOWER and (
                call.version >= _LEADER_HINT_SINCE
            ):
                entry.current_leader = name_leader(key, data.index, response.node_endpoints, call)
            first_error = first_error or entry.error_code
            entries.append(entry)
        if entries:
            response.responses.append(ProducedTopic(topic.name, topic.topic_id, entries))
        else:
            yield None
    if not acks:
        _hang_up_if_refused(first_error)
        return None
    return waits.outcome()


def _append_one(
    key: str | bytes,
    data: ProducePartition,
    request: ProduceRequest,
    call: Call,
    verdicts: Verdicts,
    waits: "_Waits",
) -> Steps[ProducedPartition]:
    """The scan of the records may pause, so it comes first. Nothing pauses between the checks of
    the partition's state and the append, and those checks' refusals take precedence, as in Kafka.
    """
    leading, acks, start_offset = call.replicas.leading, request.acks, -1
    try:
        partition = leading(key, data.index)
        batch, header = only_batch(data.records)
        config, fault = partition.log.config, None
        if partition.batch_checks or not is_ordinary(
            batch, header, config, call.scheduler.clock.now_ms()
        ):
            try:
                checked = yield from check_batch(partition, batch, header, config, call)
            except ApiError as refusal:
                fault = refusal.with_traceback(None)  # Its frames hold the decompressed records.
            if leading(key, data.index) is not partition:  # The topic was made anew meanwhile.
                raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
        else:
            checked = batch, header
        admit(partition, header, request.transactional_id, call, verdicts)
        if not ACKS_ALL <= acks <= 1:
            raise ApiError(Error.INVALID_REQUIRED_ACKS)
        start_offset = partition.log.start_offset
        check_state(partition, header, acks, call)
        if fault:
            raise fault
        if header.producer_id >= 0:
            check_first_batch(partition, header, call)
        base_offset, append_time = append(
            partition, *checked, config, request.transactional_id, call
        )
    except ApiError as refusal:
        note_refusal(key, data, refusal, call)
        return _refused(data.index, refusal, start_offset)
    finally:
        fault = None  # Its traceback has this frame, and that cycle would hold the whole request.
    entry = ProducedPartition(data.index, 0, base_offset, append_time, start_offset)
    end_offset = base_offset + header.last_offset_delta + 1
    if acks and end_offset > partition.high_watermark and must_wait(partition, acks):
        waits.add(partition, end_offset, entry)
    return entry


def error_response(
    request: ProduceRequest, refusal: ApiError, call: Call
) -> Steps[ProduceResponse]:
    response = ProduceResponse()
    for topic in request.topic_data:
        response.responses.append(ProducedTopic(topic.name, topic.topic_id, entries := []))
        for data in topic.partition_data:
            if not request.acks:
                _hang_up_if_refused(refusal.code)
            note_refusal(topic_key(topic, call), data, refusal, call)
            entries.append(_refused(data.index, refusal))
            yield None
        yield None
    return response


def topic_key(topic: ProduceTopic, call: Call) -> str | bytes:
    return topic.topic_id if call.version >= _IDS_SINCE else topic.name


def must_wait(partition: Partition, acks: int) -> bool:
    """Under `durability=os`, `flush.messages` may call for a sync, and Kafka makes `acks=1` wait
    for that too."""
    if acks == ACKS_ALL:
        return True
    log = partition.log
    return not log.config.syncs_writes and partition.storage.durable_offset < log.end_offset


def check_batch(
    partition: Partition, batch: memoryview, header: BatchHeader, config: TopicConfig, call: Call
) -> Steps[tuple[memoryview, BatchHeader]]:
    """The checks of its content. They depend on the topic's settings, and on no other state."""
    body_checks = [check.check_records for check in partition.batch_checks]
    return validate(batch, header, config, call.scheduler.clock.now_ms(), body_checks)


def admit(
    partition: Partition,
    header: BatchHeader,
    transactional_id: str | None,
    call: Call,
    verdicts: Verdicts = NO_VERDICTS,
) -> None:
    """The checks of the writer's rights and of its transaction."""
    if call.authorizer.is_checked:  # Again, since the shortcut comes here without a guard.
        call.authorizer.require(Operation.WRITE, Resource.TOPIC, partition.topic)
        if header.attributes & TRANSACTIONAL:
            call.authorizer.require(
                Operation.WRITE, Resource.TRANSACTIONAL_ID, transactional_id or ""
            )
    if call.version < _ZSTD_SINCE and header.codec == Codec.ZSTD:
        raise ApiError(Error.UNSUPPORTED_COMPRESSION_TYPE)
    if partition.topic in INTERNAL_TOPICS:
        raise ApiError(Error.INVALID_TOPIC_EXCEPTION, "Only the broker writes to this topic.")
    if header.attributes & TRANSACTIONAL:
        _check_transaction(transactional_id, header, partition, verdicts, call)


def check_state(partition: Partition, header: BatchHeader, acks: int, call: Call) -> None:
    if partition.followers and acks == ACKS_ALL:
        partition.check_replicas()
    if header.attributes & TRANSACTIONAL:
        has_own_epoch = call.version >= _ADDS_ITSELF_SINCE
        partition.log.producers.check_first(header, starts_at_zero=has_own_epoch)


def append(
    partition: Partition,
    batch: memoryview,
    header: BatchHeader,
    config: TopicConfig,
    transactional_id: str | None,
    call: Call,
) -> tuple[int, int]:
    """For a batch that has passed its checks under `config`."""
    for check in partition.batch_checks:
        check.check_append(partition.topic, header, transactional_id, call.authorizer)
    if config.stamps_time:
        batch, header = stamp_append_time(batch, header, call.scheduler.clock.now_ms())
    return partition.append(batch, header)


def is_transactional(request: ProduceRequest) -> Steps[bool]:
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
    return await outcome if isinstance(outcome, asyncio.Future) else outcome


def _check_transaction(
    transactional_id: str | None,
    header: BatchHeader,
    partition: Partition,
    verdicts: Verdicts,
    call: Call,
) -> None:
    producer = ProducerIdAndEpoch(header.producer_id, header.producer_epoch)
    transactional_id = _required(transactional_id)
    partition.log.producers.check_epoch(*producer)
    try:
        call.transactions.check_write(transactional_id, producer, partition, verdicts)
    except ApiError as refusal:
        partition.log.producers.note_refused(header)
        raise for_write(
            refusal,
            adds=call.version >= _ADDS_ITSELF_SINCE,
            knows_abortable=call.version >= _ABORTABLE_SINCE,
            busy=Error.NOT_ENOUGH_REPLICAS,
        ) from None


def _refused(index: int, refusal: ApiError, start_offset: int = -1) -> ProducedPartition:
    entry = ProducedPartition(index, refusal.code, base_offset=-1, error_message=refusal.message)
    if refusal.code not in _REFUSALS_WITHOUT_START_OFFSET:
        entry.log_start_offset = start_offset
    if isinstance(refusal, RecordValidationError):
        entry.record_errors = [RecordError(*fault) for fault in refusal.faults]
    return entry


class _Waits:
    """The partitions of one request whose high watermarks have yet to reach its batches."""

    def __init__(self, response: ProduceResponse, timeout_ms: int) -> None:
        self._response = response
        self._timeout_ms = timeout_ms
        self._remaining = 0
        self._future: asyncio.Future[ProduceResponse] | None = None

    def add(self, partition: Partition, end_offset: int, entry: ProducedPartition) -> None:
        """Call it with no pause since the append: another leader's records may reach that far."""
        self._remaining += 1
        partition.when_committed(end_offset, partial(self._settle, entry), self._timeout_ms)

    def outcome(self) -> _Outcome:
        if self._remaining:
            self._future = asyncio.get_running_loop().create_future()
        return self._future or self._response

    def _settle(self, entry: ProducedPartition, error: Error) -> None:
        if error:
            entry.error_code = error
            entry.base_offset = entry.log_append_time_ms = entry.log_start_offset = -1
        self._remaining -= 1
        if self._future and not self._remaining:
            resolve(self._future, self._response)


def _hang_up_if_refused(error_code: int) -> None:
    """With `acks=0`, a closed connection is the only way to tell the client."""
    if error_code:
        raise CloseConnectionError(f"a write with acks=0 met {Error(error_code).name}")


def _authorize_transaction(request: ProduceRequest, call: Call) -> Steps[None]:
    if (yield from is_transactional(request)):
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

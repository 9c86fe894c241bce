"""Produce: appends batches through `ReplicaManager`, and answers when `acks` is satisfied."""

import asyncio
from contextlib import suppress
from functools import partial

from kbroker.api.acl_rules import all_of, on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.transaction_errors import for_write
from kbroker.controller.image import INTERNAL_TOPICS
from kbroker.log.validation import RecordValidationError, only_batch
from kbroker.network.replies import CloseConnectionError, DeferredResponse
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, BatchHeader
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
from kbroker.replication.pending_append import (
    WriteDeniedError,
    Writer,
    validate_in_steps,
    validate_ordinary,
)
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
_ERRORS_WITHOUT_START_OFFSET = {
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
    response, acks, is_first = ProduceResponse(), request.acks, True
    waits, writer = (
        _DelayedProduce(response, request.timeout_ms),
        writer_of(request, call, verdicts),
    )
    first_error = 0
    for topic in request.topic_data:
        key = topic_key(topic, call)
        entries = []
        for data in topic.partition_data:
            if not is_first:
                yield None
            is_first = False
            entry = yield from _append_one(key, data, writer, call, waits)
            if entry.error_code == Error.NOT_LEADER_OR_FOLLOWER and (
                call.version >= _LEADER_HINT_SINCE
            ):
                entry.current_leader = call.name_leader(key, data.index, response.node_endpoints)
            first_error = first_error or entry.error_code
            entries.append(entry)
        if entries:
            response.responses.append(ProducedTopic(topic.name, topic.topic_id, entries))
        else:
            yield None
    if not acks:
        _close_if_failed(first_error)
        return None
    return waits.outcome()


def _append_one(
    key: str | bytes, data: ProducePartition, writer: Writer, call: Call, waits: "_DelayedProduce"
) -> Steps[ProducedPartition]:
    replicas, acks, pending = call.replicas, writer.acks, None
    try:
        partition = replicas.leading(key, data.index)
        batch, header = only_batch(data.records)
        now_ms = call.scheduler.clock.now_ms()
        if not (pending := validate_ordinary(partition, batch, header, now_ms)):
            pending = yield from validate_in_steps(partition, batch, header, now_ms)
            if replicas.leading(key, data.index) is not partition:  # The topic was re-created.
                raise ApiError(Error.NOT_LEADER_OR_FOLLOWER)
        base_offset, append_time = replicas.append(partition, pending, writer)
    except WriteDeniedError as denied:  # The ACL was revoked while the request paused.
        return _refuse(key, data, call.authorizer.denial(Operation.WRITE, *denied.args), call)
    except ApiError as error:
        return _refuse(key, data, error, call, pending.log_start_offset if pending else -1)
    entry = ProducedPartition(data.index, 0, base_offset, append_time, pending.log_start_offset)
    end_offset = base_offset + header.last_offset_delta + 1
    if acks and end_offset > partition.high_watermark and must_wait(partition, acks):
        waits.add(partition, end_offset, entry)
    return entry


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
            entries.append(_refuse(topic_key(topic, call), data, error, call))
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


def _refuse(
    key: str | bytes, data: ProducePartition, error: ApiError, call: Call, start_offset: int = -1
) -> ProducedPartition:
    led = None
    with suppress(ApiError):
        led = call.replicas.leading(key, data.index)
    call.replicas.refused_batches.note(key, data.index, led, data.records or b"", error)
    entry = ProducedPartition(data.index, error.code, base_offset=-1, error_message=error.message)
    if error.code not in _ERRORS_WITHOUT_START_OFFSET:
        entry.log_start_offset = start_offset
    if isinstance(error, RecordValidationError):
        entry.record_errors = [RecordError(*fault) for fault in error.faults]
    return entry


class _DelayedProduce:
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

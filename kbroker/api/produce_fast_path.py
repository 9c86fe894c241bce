"""Produce for one partition, without decoding the request or building the response.

A producer sends the same bytes around each batch, and gets the same bytes around each offset.
Once the general path has seen such a request, the next like it is recognised by those bytes.
Several that have arrived together are stored with one write, as a run.
Anything unusual is left to the general path: every refusal, and a batch whose check would pause.
"""

import asyncio
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import cast

from kbroker.api.call import Call
from kbroker.api.first_sequence import check_first_batch
from kbroker.api.handlers.produce import (
    admit,
    append,
    check_batch,
    check_state,
    must_wait,
    topic_key,
)
from kbroker.log.validation import is_ordinary, only_batch
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker.network.replies import DeferredResponse, Reply
from kbroker.observe.event_bus import APPEND
from kbroker.protocol import varint
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, BatchHeader, read_header
from kbroker.protocol.codec import encode_request
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.produce import (
    ProducedPartition,
    ProducedTopic,
    ProducePartition,
    ProduceRequest,
    ProduceResponse,
)
from kbroker.protocol.record_scanner import STEP_WORK
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation, Resource
from kbroker.system.scheduler import resolve
from kbroker.system.steps import at_once

MAX_SHAPES_PER_CONNECTION = 64
_MAX_PREFIX_BYTES = 512
_OLDEST_VERSION = 5  # From here on, a reply has the same three offsets side by side.
_SIZE_BYTES = 4
_HEAD = struct.Struct(">ii")  # The API's key and version as one number, and the correlation id.
_INT32 = struct.Struct(">i")
_OFFSETS = struct.Struct(">qqq")
_EMPTY_TAGS = bytes(3)  # Those of the partition, the topic and the request.
_FRAME_HEAD = struct.Struct(">iii")
_MAX_RUN, _MAX_RUN_BYTES = 32, min(128 * 1024, 64 * STEP_WORK)
_MAX_SIZES = 8
_NOTHING = bytearray()

Encode = Callable[[ProduceResponse, int], Reply]


# A run's batches, their headers, their requests' correlation ids, and the bytes after the first.
_Run = tuple[list[memoryview], list[BatchHeader], list[int], int]


@dataclass(slots=True)
class _Shape:
    call: Call
    prefix: bytes  # From after the correlation id up to the records' length.
    topic: str | bytes
    partition_index: int
    acks: int
    transactional_id: str | None
    is_flexible: bool
    # Takes the correlation id, what lies between, the three offsets, and what lies behind.
    pack_reply: Callable[[int, bytes, int, int, int, bytes], bytes]
    between: bytes
    behind: bytes
    encode_error: Callable[[Error, int], Reply]
    timeout_ms: int
    # What lies before and after the batch, by the frame's size. Sizes repeat, or nearly.
    surroundings: dict[int, tuple[bytes, bytes]] = field(default_factory=dict)

    def records_in(self, data: memoryview, start: int, end: int) -> memoryview | None:
        """Of the frame that lies there, if it has this shape."""
        front, back = self.surroundings.get(end - start) or self._surround(end - start)
        first, last = start + _HEAD.size + len(front), end - len(back)
        if last - first < HEADER_BYTES or data[start + _HEAD.size : first].tobytes() != front:
            return None
        return data[first:last] if data[last:end].tobytes() == back else None

    def _surround(self, frame_bytes: int) -> tuple[bytes, bytes]:
        left = max(8, frame_bytes - _HEAD.size - len(self.prefix))
        length, back = _INT32.pack(left - _INT32.size), b""
        if self.is_flexible:
            lengths = (varint.unsigned(left - len(_EMPTY_TAGS) - n + 1) for n in range(1, 6))
            fitting = (each for n, each in enumerate(lengths, 1) if len(each) == n)
            length, back = next(fitting, bytes(left)), _EMPTY_TAGS  # Some sizes cannot occur.
        if len(length) <= _INT32.size:
            if len(self.surroundings) >= _MAX_SIZES:
                self.surroundings.clear()
            self.surroundings[frame_bytes] = self.prefix + length, back
        return self.prefix + length, back


class ProduceFastPath:
    """One per connection."""

    def __init__(self, receive_buffer: ReceiveBuffer) -> None:
        self.taken = 1  # Requests, by the last attempt.
        self._receive_buffer = receive_buffer
        self._shapes: dict[bytes, _Shape] = {}
        self._prefix_ends: set[int] = set()
        self._key_and_version = -1

    def attempt(self, frame: memoryview, alone: bool) -> Reply | DeferredResponse[Reply] | None:
        """None if the general path must serve it: nothing has changed then, unless the log has
        failed. With `acks=0` the reply is empty."""
        for start in self._prefix_ends:
            if shape := self._shapes.get(frame[_HEAD.size : start].tobytes()):
                break
        else:
            return None
        key_and_version, correlation_id = _HEAD.unpack_from(frame)
        records = shape.records_in(frame, 0, len(frame))
        if key_and_version != self._key_and_version or records is None:
            return None
        call, receive_buffer, run = (
            shape.call,
            self._receive_buffer if self.taken and not alone else None,
            None,
        )
        try:
            partition = call.replicas.leading(shape.topic, shape.partition_index)
            if call.authorizer.is_checked and not _may_write(shape, partition):
                return None
            batch, header = only_batch(records)
            config = partition.log.config
            if not partition.batch_checks and is_ordinary(
                batch, header, config, call.scheduler.clock.now_ms()
            ):
                if (
                    receive_buffer is not None
                    and (unread := receive_buffer.unread())
                    and len(frame) < _MAX_RUN_BYTES
                ):
                    run = self._run_from(batch, header, correlation_id, shape, partition, unread)
                admit(partition, header, shape.transactional_id, call)
            elif header.record_count <= STEP_WORK and (
                checked := at_once(check_batch(partition, batch, header, config, call))
            ):
                admit(partition, header, shape.transactional_id, call)
                batch, header = checked
            else:
                return None
            check_state(partition, header, shape.acks, call)
            if header.producer_id >= 0:
                check_first_batch(partition, header, call)
            if receive_buffer is not None and run:
                batches, headers, ids, size = run
                batch = memoryview(_NOTHING.join(batches))
                offset, append_time = partition.append(batch, header, headers[1:])
                receive_buffer.skip(size, len(ids) - 1)
            else:
                headers, ids = [header], [correlation_id]
                offset, append_time = append(
                    partition, batch, header, config, shape.transactional_id, call
                )
        except ApiError:
            self.taken = 0  # Or each of a refused run would be looked at again and again.
            return None
        self.taken = len(ids)
        if not shape.acks:
            return b""
        pack, between, behind = shape.pack_reply, shape.between, shape.behind
        reply, start_offset = b"", partition.log.start_offset
        for header, correlation_id in zip(headers, ids):  # noqa: B905
            reply += pack(correlation_id, between, offset, append_time, start_offset, behind)
            offset += header.record_count
        if offset <= partition.high_watermark or not must_wait(partition, shape.acks):
            return reply
        future: asyncio.Future[Error] = asyncio.get_running_loop().create_future()
        partition.when_committed(offset, partial(resolve, future), shape.timeout_ms)
        return DeferredResponse(future, partial(_render, shape, reply, ids), False)

    def _run_from(
        self,
        batch: memoryview,
        first: BatchHeader,
        first_id: int,
        shape: _Shape,
        partition: Partition,
        unread: memoryview,
    ) -> _Run | None:
        """With the next requests, as far as all that holds for the first also holds for them."""
        call, config = shape.call, partition.log.config
        _, _, _, _, _, flags, _, _, _, producer, epoch, sequence, _ = first
        if flags & TRANSACTIONAL or APPEND in call.bus.wanted:
            return None
        now_ms, wanted = call.scheduler.clock.now_ms(), self._key_and_version
        batches, headers, ids, size = [batch], [first], [first_id], 0
        limit = min(len(unread), _MAX_RUN_BYTES, call.config.max_request_bytes)
        for _ in repeat(None, _MAX_RUN - 1):
            if size + HEADER_BYTES > limit:
                break
            length, key_and_version, correlation_id = _FRAME_HEAD.unpack_from(unread, size)
            start = size + _SIZE_BYTES
            if key_and_version != wanted or not 0 < length <= limit - start:
                break
            if (records := shape.records_in(unread, start, start + length)) is None:
                break
            header = read_header(records)
            if producer >= 0 and (header.producer_epoch, header.base_sequence) != (
                epoch,
                sequence := sequence + headers[-1].record_count,
            ):
                break
            if header.attributes != flags or header.producer_id != producer:
                break
            if not is_ordinary(records, header, config, now_ms):
                break
            batches.append(records)
            headers.append(header)
            ids.append(correlation_id)
            size = start + length
        return (batches, headers, ids, size) if size else None

    def learn(self, request: ProduceRequest, call: Call, encode: Encode) -> None:
        topics = request.topic_data
        if len(topics) != 1 or len(topics[0].partition_data) != 1:
            return
        is_full = len(self._shapes) >= MAX_SHAPES_PER_CONNECTION
        if is_full or call.version < _OLDEST_VERSION or request.acks not in (-1, 0, 1):
            return
        (topic,), index = topics, topics[0].partition_data[0].index
        is_flexible = Api.PRODUCE.is_flexible(call.version)
        emptied = replace(topic, partition_data=[ProducePartition(index, b"")])
        frame = encode_request(
            replace(request, topic_data=[emptied]), call.version, 0, call.client_id
        )
        # Either way, the empty records and all behind them take four bytes.
        prefix = frame[_SIZE_BYTES + _HEAD.size : -4]
        if len(prefix) > _MAX_PREFIX_BYTES:
            return
        if call.version != self._key_and_version:  # Produce's key is 0.
            self._shapes.clear()
            self._prefix_ends.clear()
            self._key_and_version = call.version
        self._prefix_ends.add(_HEAD.size + len(prefix))
        if prefix in self._shapes:
            return

        def encode_entry(entry: ProducedPartition, correlation_id: int) -> Reply:
            response = ProduceResponse([ProducedTopic(emptied.name, emptied.topic_id, [entry])])
            return encode(response, correlation_id)

        template = encode_entry(ProducedPartition(index, Error.NONE, -2, -2, -2), 0)
        assert isinstance(template, bytes)
        front, _, behind = template.rpartition(_OFFSETS.pack(-2, -2, -2))
        between = front[_HEAD.size :]
        layout = struct.Struct(f">ii{len(between)}sqqq{len(behind)}s")
        self._shapes[prefix] = _Shape(
            call,
            prefix,
            topic_key(emptied, call),
            index,
            request.acks,
            request.transactional_id,
            is_flexible,
            partial(layout.pack, len(template) - _SIZE_BYTES),
            between,
            behind,
            lambda error, correlation_id: encode_entry(
                ProducedPartition(index, error, -1), correlation_id
            ),
            request.timeout_ms,
        )


def _may_write(shape: _Shape, partition: Partition) -> bool:
    """`admit` would refuse it too, and the audit would then have the refusal twice."""
    may, name = shape.call.authorizer.may, shape.transactional_id
    return may(Operation.WRITE, Resource.TOPIC, partition.topic) and (
        name is None or may(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)
    )


def _render(shape: _Shape, reply: bytes, ids: list[int], committed: asyncio.Future[Error]) -> Reply:
    if not (error := committed.result()):
        return reply
    if measures := shape.call.metrics:
        measures.errors[Api.PRODUCE.title, error] += len(ids)
    return b"".join(cast(bytes, shape.encode_error(error, each)) for each in ids)

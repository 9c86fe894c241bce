"""A fast path for Produce to one partition, which neither decodes nor builds a message.

A producer sends the same bytes around each batch, and gets the same bytes around each offset.
Once the handler has seen such a request, the next one is recognised by those bytes. Several that
have arrived together form a run, which is stored with one write.

This module only parses and renders: `ReplicaManager.append` makes every decision. It leaves every
error to the handler, and also any batch whose validation would pause.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import cast

from kbroker.api.call import Call
from kbroker.api.handlers.produce import topic_key, writer_of
from kbroker.log.batch_run import MAX_RUN_BATCHES, MAX_RUN_BYTES
from kbroker.log.validation import only_batch
from kbroker.network.receive_buffer import ReceiveBuffer
from kbroker.network.replies import DeferredResponse, Reply
from kbroker.protocol import varint
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES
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
from kbroker.replication.append_queue import must_wait
from kbroker.replication.pending_append import (
    WriteDeniedError,
    Writer,
    validate_in_steps,
    validate_ordinary,
)
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.clock import Clock
from kbroker.system.completion import Completion, DeferredCompletion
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
_MAX_RUN_BYTES = min(MAX_RUN_BYTES, 64 * STEP_WORK)
_MAX_SIZES = 8

Encode = Callable[[ProduceResponse, int], Reply]


@dataclass(slots=True)
class _Shape:
    """The bytes that one producer's requests for a partition, and their replies, have in common."""

    call: Call
    replicas: ReplicaManager
    clock: Clock
    prefix: bytes  # From after the correlation id up to the records' length.
    topic: str | bytes
    partition_index: int
    writer: Writer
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
        """Returns the records of the frame in that range, if the frame has this shape."""
        front, back = self.surroundings.get(end - start) or self._surround(end - start)
        first, last = start + _HEAD.size + len(front), end - len(back)
        if last - first < HEADER_BYTES or data[start + _HEAD.size : first].tobytes() != front:
            return None
        return data[first:last] if data[last:end].tobytes() == back else None

    def following(
        self, unread: memoryview, ids: list[int], ends: list[int]
    ) -> Iterator[memoryview]:
        """Yields the records of the next frames while they have this shape, and adds each frame's
        correlation id and end to the lists."""
        limit = min(len(unread), _MAX_RUN_BYTES, self.call.config.max_request_bytes)
        end, wanted = 0, self.call.version  # Produce's key is 0.
        for _ in repeat(None, MAX_RUN_BATCHES - 1):
            if end + HEADER_BYTES > limit:
                return
            length, key_and_version, correlation_id = _FRAME_HEAD.unpack_from(unread, end)
            start = end + _SIZE_BYTES
            if key_and_version != wanted or not 0 < length <= limit - start:
                return
            if (records := self.records_in(unread, start, end := start + length)) is None:
                return
            ids.append(correlation_id)
            ends.append(end)
            yield records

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
    """Remembers the shapes of one connection's requests."""

    def __init__(self, receive_buffer: ReceiveBuffer) -> None:
        self.taken = 1  # How many requests the last attempt answered.
        self._receive_buffer = receive_buffer
        self._shapes: dict[bytes, _Shape] = {}
        self._prefix_ends: set[int] = set()
        self._key_and_version = -1

    def attempt(self, frame: memoryview, alone: bool) -> Reply | DeferredResponse[Reply] | None:
        """Returns None if the handler must serve it: nothing has changed then, unless the log has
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
        ids, ends, replicas = [correlation_id], [0], shape.replicas
        may_join = self.taken and not alone and len(frame) < _MAX_RUN_BYTES
        unread = self._receive_buffer.unread() if may_join else None
        try:
            partition = replicas.leading(shape.topic, shape.partition_index)
            now_ms = shape.clock.now_ms()
            following = shape.following(unread, ids, ends) if unread else ()
            pending = validate_ordinary(partition, records, now_ms, following)
            if pending is None:
                batch, header = only_batch(records)
                if header.record_count <= STEP_WORK:
                    pending = at_once(validate_in_steps(partition, batch, header, now_ms))
            if pending is None:
                return None
            offset, append_time = replicas.append(partition, pending, shape.writer)
        except (ApiError, WriteDeniedError):
            self.taken = 0  # Otherwise each request of a refused run would start the run again.
            return None
        run, acks = pending.run, shape.writer.acks
        self.taken = count = len(run)
        if count > 1:
            self._receive_buffer.skip(ends[count - 1])
        if not acks:
            return b""
        pack, between, behind = shape.pack_reply, shape.between, shape.behind
        reply, start_offset = b"", partition.log.start_offset
        for stored, correlation_id in zip(run, ids):  # noqa: B905
            reply += pack(correlation_id, between, offset, append_time, start_offset, behind)
            offset += stored.record_count
        if offset <= partition.high_watermark or not must_wait(partition, acks):
            return reply
        future: Completion[Error] = DeferredCompletion(shape.call.scheduler)
        partition.when_committed(offset, future.complete, shape.timeout_ms)
        return DeferredResponse(future, partial(_render, shape, reply, ids[:count]), False)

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
            call.replicas,
            call.scheduler.clock,
            prefix,
            topic_key(emptied, call),
            index,
            writer_of(request, call),
            is_flexible,
            partial(layout.pack, len(template) - _SIZE_BYTES),
            between,
            behind,
            lambda error, correlation_id: encode_entry(
                ProducedPartition(index, error, -1), correlation_id
            ),
            request.timeout_ms,
        )


def _render(shape: _Shape, reply: bytes, ids: list[int], committed: Completion[Error]) -> Reply:
    if not (error := committed.result()):
        return reply
    if measures := shape.call.metrics:
        measures.errors[Api.PRODUCE.title, error] += len(ids)
    return b"".join(cast(bytes, shape.encode_error(error, each)) for each in ids)

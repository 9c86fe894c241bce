"""Produce for one partition, without decoding the request or building the response.

A producer sends the same bytes around each batch, and gets the same bytes around each offset.
Once the general path has seen such a request, the next like it is recognised by those bytes.
Anything unusual, every refusal included, is left to the general path.
"""

import asyncio
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kbroker.api.call import Call
from kbroker.api.produce import admit, append, must_wait, topic_key
from kbroker.network.replies import Later, Reply
from kbroker.protocol import varint
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES
from kbroker.protocol.codec import encode_request
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.produce import (
    ProducedPartition,
    ProducedTopic,
    ProducePartition,
    ProduceRequest,
    ProduceResponse,
)
from kbroker.system.scheduler import resolve

MAX_SHAPES_PER_CONNECTION = 64
_MAX_PREFIX_BYTES = 512
_OLDEST_VERSION = 5  # From here on, a reply has the same three offsets side by side.
_SIZE_BYTES = 4
_HEAD = struct.Struct(">ii")  # The API's key and version as one number, and the correlation id.
_INT32 = struct.Struct(">i")
_OFFSETS = struct.Struct(">qqq")
_EMPTY_TAGS = bytes(3)  # Those of the partition, the topic and the request.

Encode = Callable[[ProduceResponse, int], Reply]


class _Shape(NamedTuple):
    call: Call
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


class ProduceShortcut:
    """One per connection."""

    def __init__(self) -> None:
        self._shapes: dict[bytes, _Shape] = {}
        self._prefix_ends: set[int] = set()
        self._key_and_version = -1

    def attempt(self, frame: memoryview) -> Reply | Later | None:
        """None if the general path must serve it; nothing has changed then. With `acks=0`
        the reply is empty."""
        for start in self._prefix_ends:
            shape = self._shapes.get(frame[_HEAD.size : start].tobytes())
            if shape and len(frame) > start + HEADER_BYTES:
                break
        else:
            return None
        call, topic, index, acks, transactional_id, is_flexible = shape[:6]
        pack_reply, between, behind, encode_error = shape[6:10]
        key_and_version, correlation_id = _HEAD.unpack_from(frame)
        if is_flexible:
            if frame[-len(_EMPTY_TAGS) :] != _EMPTY_TAGS:
                return None
            records = frame[start : -len(_EMPTY_TAGS)]
            length_bytes = 1 if records[0] < 0x80 else 2 if records[1] < 0x80 else 3
            length = varint.unsigned(len(records) - length_bytes + 1)
        else:
            records, length_bytes = frame[start:], _INT32.size
            length = _INT32.pack(len(records) - length_bytes)
        if key_and_version != self._key_and_version or records[:length_bytes] != length:
            return None
        try:
            partition = call.services.replicas.leading(topic, index)
            batch, header = admit(partition, records[length_bytes:], transactional_id, call)
            base_offset, append_time = append(partition, batch, header, acks, call)
        except RefusalError:
            return None
        if not acks:
            return b""
        start_offset = partition.log.start_offset
        reply = pack_reply(correlation_id, between, base_offset, append_time, start_offset, behind)
        end_offset = base_offset + header.last_offset_delta + 1
        if end_offset <= partition.high_watermark or not must_wait(partition, acks):
            return reply

        def render(committed: asyncio.Future[Error]) -> Reply:
            if not (error := committed.result()):
                return reply
            if call.services.measures:
                call.services.measures.errors[Api.PRODUCE.title, error] += 1
            return encode_error(error, correlation_id)

        future: asyncio.Future[Error] = asyncio.get_running_loop().create_future()
        partition.when_committed(end_offset, partial(resolve, future), shape.timeout_ms)
        return Later(future, render, False)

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

"""OffsetCommit, without decoding the request or building its records and its response.

A consumer's commits differ only in their offsets, and so do the records that store them. Once two
in a row were alike, the next is recognised by its other bytes. As with `produce_shortcut`, every
refusal is left to the general path.
"""

import asyncio
import struct
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from operator import attrgetter
from typing import Any

from kbroker.api.call import Call
from kbroker.api.handlers.offset_commit import commit_of, committer_of, error_response, respond
from kbroker.api.offset_commits import NEVER, shard_for_commit
from kbroker.group_coordinator.records import OffsetCommitKey, OffsetCommitValue, to_entry
from kbroker.network.replies import CloseConnectionError, DeferredResponse, Reply
from kbroker.observe.event_bus import CHANGE
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import plain_batch
from kbroker.protocol.codec import encode_request
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.offset_commit import OffsetCommitRequest
from kbroker.protocol.records import Record, encode_record
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import unpaced

MAX_FRAME_BYTES = 4096
_FIXED_FIELDS = attrgetter("partition_index", "committed_leader_epoch", "committed_metadata")
_MARK = 0x7E_A5_01_C3_5A_9B_17_E4  # Stands for each number that varies.
_SIZE_BYTES = 4
_MARK_BYTES = _MARK.to_bytes(8)
_HEAD = struct.Struct(">ii")  # The API's key and version as one number, and the correlation id.

Encode = Callable[[object, int], Reply]


class _Form:
    """Bytes with 64-bit blanks."""

    def __init__(self, marked: bytes) -> None:
        self.fixed = tuple(marked.split(_MARK_BYTES))
        self.layout = struct.Struct(">" + "q".join(f"{len(each)}s" for each in self.fixed))
        self._fields: list[Any] = [None] * (2 * len(self.fixed) - 1)
        self._fields[::2] = self.fixed

    def filled(self, numbers: Sequence[int]) -> bytes:
        self._fields[1::2] = numbers
        return self.layout.pack(*self._fields)


class OffsetCommitFastPath:
    """One per connection."""

    def __init__(self) -> None:
        self._shape: _Shape | None = None
        self._last = self._learnt = 0  # Hashes of what does not vary.

    def attempt(self, frame: memoryview) -> Reply | DeferredResponse | None:
        """None if the general path must serve it."""
        return self._shape.attempt(frame) if self._shape else None

    def learn(self, request: OffsetCommitRequest, size: int, call: Call, encode: Encode) -> None:
        """Building a shape costs several commits, so it waits for a sign that it will be used."""
        if size > MAX_FRAME_BYTES or not all(topic.partitions for topic in request.topics):
            return
        fixed: list[object] = [call.image.position, request.generation_id_or_member_epoch]
        for topic in request.topics:
            fixed += request.group_id, topic.name, topic.topic_id
            fixed += map(_FIXED_FIELDS, topic.partitions)
        last, self._last = self._last, hash(tuple(fixed))
        if last == self._last != self._learnt:
            self._learnt, shape = last, _Shape(deepcopy(request), call, encode)
            self._shape = shape if shape.is_usable else None


class _Shape:
    def __init__(self, request: OffsetCommitRequest, call: Call, encode: Encode) -> None:
        self._request, self._call, self._encode = request, call, encode
        # While these stay, so do the topics and the rights.
        self._position, self._via = call.image.position, call.authorizer.via
        partitions = [each for topic in request.topics for each in topic.partitions]
        for each in partitions:
            each.committed_offset = _MARK
        frame = encode_request(request, call.version, 0, call.client_id)[_SIZE_BYTES:]
        self._key_and_version, self._frame = _HEAD.unpack_from(frame)[0], _Form(frame[_HEAD.size :])
        commit, self._committer = commit_of(request, call), committer_of(request, call)
        unpaced(commit.read(encodes=False))
        self._offsets = commit.offsets
        self._records = [
            (OffsetCommitKey(request.group_id, *key), stored)
            for key, stored in commit.offsets.items()
        ]
        for _, stored in self._records:
            stored.commit_timestamp = _MARK
        entries = enumerate(map(to_entry, self._records))
        self._body = _Form(b"".join(encode_record(Record(*e, 0), n, 0) for n, e in entries))
        self._partitions = [(stored.topic_id, key.partition) for key, stored in self._records]
        reply = encode(respond(request, commit.errors), 0)
        assert isinstance(reply, bytes)
        self._size, self._reply = reply[:_SIZE_BYTES], reply[_HEAD.size :]
        self.is_usable = (
            0 < len(self._records) == len(partitions) == len(self._frame.fixed) - 1
            and len(self._body.fixed) == 2 * len(partitions) + 1
            and self._is_plain()
        )

    def _is_plain(self) -> bool:
        authorizer, first = self._call.authorizer, self._records[0]
        return (
            first[1].expire_timestamp == NEVER
            and authorizer.may(Operation.READ, Resource.GROUP, first[0].group_id)
            and all(
                authorizer.may(Operation.READ, Resource.TOPIC, key.topic)
                for key, _ in self._records
            )
        )

    def attempt(self, frame: memoryview) -> Reply | DeferredResponse | None:
        call, form, committer = self._call, self._frame, self._committer
        if len(frame) != _HEAD.size + form.layout.size or call.image.position != self._position:
            return None
        key_and_version, correlation_id = _HEAD.unpack_from(frame)
        fields = form.layout.unpack_from(frame, _HEAD.size)
        if key_and_version != self._key_and_version or fields[::2] != form.fixed:
            return None
        if self._call.authorizer.via != self._via:
            return None
        if committer.epoch < 0 and CHANGE in call.bus.wanted:  # The audit wants to see it.
            return None
        try:
            shard = shard_for_commit(call, self._request.group_id, committer, self._partitions)
        except ApiError:
            return None
        now_ms, offsets, count = call.scheduler.clock.now_ms(), fields[1::2], len(fields) // 2
        numbers = [now_ms] * (2 * count)
        numbers[::2] = offsets
        shard.log.append_batch(plain_batch(self._body.filled(numbers), count, now_ms))
        committed = {}
        for (key, like), offset in zip(self._offsets.items(), offsets):  # noqa: B905
            committed[key] = OffsetCommitValue(
                offset, like.leader_epoch, like.metadata, now_ms, NEVER, like.topic_id
            )
        shard.offsets.commit(self._request.group_id, committed)
        reply = shard.log.reply(self._size + correlation_id.to_bytes(4, signed=True) + self._reply)
        if isinstance(reply, bytes):
            return reply
        return DeferredResponse(reply, partial(self._render, correlation_id), False)

    def _render(self, correlation_id: int, committed: asyncio.Future[bytes]) -> Reply:
        if committed.cancelled():
            raise CloseConnectionError("the broker is stopping")
        try:
            return committed.result()
        except ApiError as refusal:
            if measures := self._call.metrics:
                measures.errors[Api.OFFSET_COMMIT.title, refusal.code] += 1
            return self._encode(
                unpaced(error_response(self._request, refusal, self._call)), correlation_id
            )

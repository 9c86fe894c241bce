"""The OffsetCommit fast path, which skips decoding the request and encoding records and response.

A consumer's commits differ only in their offsets, and so do the records that store them. After two
such commits in a row, a template recognises the next by its other bytes. The fast path decides
nothing: the API's own ACL rule and validation approve a template for as long as the cluster's
metadata is unchanged, each commit goes through `commit_offsets`, and the general path reports any
error.
"""

import struct
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from functools import partial
from operator import attrgetter
from typing import Any

from kbroker.api.call import Call
from kbroker.api.handlers.offset_commit import (
    HANDLER,
    commit_of,
    committer_of,
    error_response,
    respond,
)
from kbroker.api.offset_commits import NEVER
from kbroker.group_coordinator.records import (
    OffsetCommitKey,
    OffsetCommitValue,
    encode_group_record,
)
from kbroker.network.replies import DeferredResponse, Reply, result_of
from kbroker.observe.event_bus import CHANGE
from kbroker.protocol.apis import Api
from kbroker.protocol.codec import encode_request
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.offset_commit import OffsetCommitRequest
from kbroker.replication.state_log import BatchDraft
from kbroker.system.completion import Completion
from kbroker.system.steps import as_steps, unpaced

MAX_FRAME_BYTES = 4096
_FIXED_FIELDS = attrgetter("partition_index", "committed_leader_epoch", "committed_metadata")
_MARK = 0x7E_A5_01_C3_5A_9B_17_E4  # Stands for each number that varies.
_SIZE_BYTES = 4
_MARK_BYTES = _MARK.to_bytes(8)
_HEAD = struct.Struct(">ii")  # The API's key and version as one number, and the correlation id.

Encode = Callable[[object, int], Reply]


class _ByteTemplate:
    """Bytes with 64-bit fields that vary."""

    def __init__(self, marked: bytes) -> None:
        self.fixed = tuple(marked.split(_MARK_BYTES))
        self.layout = struct.Struct(">" + "q".join(f"{len(each)}s" for each in self.fixed))
        self._fields: list[Any] = [None] * (2 * len(self.fixed) - 1)
        self._fields[::2] = self.fixed

    def fill(self, buffer: bytearray, numbers: Sequence[int]) -> None:
        self._fields[1::2] = numbers
        self.layout.pack_into(buffer, 0, *self._fields)


class OffsetCommitFastPath:
    """One per connection."""

    def __init__(self) -> None:
        self._template: _CommitTemplate | None = None
        self._last = self._learnt = 0  # Hashes of what does not vary.

    def attempt(self, frame: memoryview) -> Reply | DeferredResponse[Reply] | None:
        """Returns None if the general path must serve the frame."""
        return self._template.attempt(frame) if self._template else None

    def learn(self, request: OffsetCommitRequest, size: int, call: Call, encode: Encode) -> None:
        """A template costs as much as several commits, so it is built only after two alike."""
        if size > MAX_FRAME_BYTES or not all(topic.partitions for topic in request.topics):
            return
        fixed: list[object] = [call.image.position, request.generation_id_or_member_epoch]
        for topic in request.topics:
            fixed += request.group_id, topic.name, topic.topic_id
            fixed += map(_FIXED_FIELDS, topic.partitions)
        last, self._last = self._last, hash(tuple(fixed))
        if last == self._last != self._learnt:
            self._learnt, template = last, _CommitTemplate(deepcopy(request), call, encode)
            self._template = template if template.is_usable else None


class _CommitTemplate:
    def __init__(self, request: OffsetCommitRequest, call: Call, encode: Encode) -> None:
        self._request, self._call, self._encode = request, call, encode
        self._shards = call.groups.shards
        # While these are unchanged, so are the topics, the ACLs and the principal.
        self._position, self._via = call.image.position, call.authorizer.via
        partitions = [each for topic in request.topics for each in topic.partitions]
        for each in partitions:
            each.committed_offset = _MARK
        frame = encode_request(request, call.version, 0, call.client_id)[_SIZE_BYTES:]
        self._key_and_version = _HEAD.unpack_from(frame)[0]
        self._frame = _ByteTemplate(frame[_HEAD.size :])
        commit, self._committer = commit_of(request, call), committer_of(request, call)
        unpaced(commit.read(encodes=False))
        self._offsets, self._draft = commit.offsets, BatchDraft()
        for key, stored in commit.offsets.items():
            stored.commit_timestamp = _MARK
            self._draft.add(encode_group_record((OffsetCommitKey(request.group_id, *key), stored)))
        self._body = _ByteTemplate(bytes(self._draft.body))
        reply = encode(respond(request, commit.errors), 0)
        assert isinstance(reply, bytes)
        self._size, self._reply = reply[:_SIZE_BYTES], reply[_HEAD.size :]
        self.is_usable = (
            0 < len(self._offsets) == len(partitions) == len(self._frame.fixed) - 1
            and len(self._body.fixed) == 2 * len(partitions) + 1
            and all(each.expire_timestamp == NEVER for each in self._offsets.values())
            and self._passes_acl_rule()
        )

    def _passes_acl_rule(self) -> bool:
        """The general path reports a denial, so this run of the rule is silent."""
        call = copy(self._call)
        call.authorizer = call.authorizer.silent()
        try:
            return not unpaced(as_steps(HANDLER.acl(copy(self._request), call)))
        except ApiError:
            return False

    def attempt(self, frame: memoryview) -> Reply | DeferredResponse[Reply] | None:
        call, expected, committer = self._call, self._frame, self._committer
        if len(frame) != _HEAD.size + expected.layout.size or call.image.position != self._position:
            return None
        key_and_version, correlation_id = _HEAD.unpack_from(frame)
        fields = expected.layout.unpack_from(frame, _HEAD.size)
        if key_and_version != self._key_and_version or fields[::2] != expected.fixed:
            return None
        is_audited = committer.epoch < 0 and CHANGE in call.replicas.bus.wanted
        if is_audited or call.authorizer.via != self._via:
            return None
        now_ms, offsets = call.scheduler.clock.now_ms(), fields[1::2]
        numbers = [now_ms] * (2 * len(offsets))
        numbers[::2] = offsets
        self._body.fill(self._draft.body, numbers)
        committed = {}
        for (key, like), offset in zip(self._offsets.items(), offsets):  # noqa: B905
            committed[key] = OffsetCommitValue(
                offset, like.leader_epoch, like.metadata, now_ms, NEVER, like.topic_id
            )
        try:
            shard = self._shards.of(self._request.group_id)
            shard.commit_offsets(self._request.group_id, committer, committed, self._draft)
        except ApiError:
            return None
        success = self._size + correlation_id.to_bytes(4, signed=True) + self._reply
        reply = shard.log.reply_at_settle(success, call.scheduler)
        if isinstance(reply, bytes):
            return reply
        return DeferredResponse(reply, partial(self._render, correlation_id), False)

    def _render(self, correlation_id: int, committed: Completion[bytes]) -> Reply:
        try:
            return result_of(committed)
        except ApiError as error:
            if metrics := self._call.metrics:
                metrics.errors[Api.OFFSET_COMMIT.title, error.code] += 1
            return self._encode(
                unpaced(error_response(self._request, error, self._call)), correlation_id
            )

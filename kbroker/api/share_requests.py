"""What ShareFetch and ShareAcknowledge have in common: members, ACLs and acknowledgements."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kbroker.api.call import Call
from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import NodeEndpoint
from kbroker.protocol.messages.share_acknowledge import Acknowledgement, ShareLeader, ShareTopic
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation, Resource
from kbroker.share.in_flight_records import REJECT, RENEW
from kbroker.share.share_sessions import ShareSession
from kbroker.system.completion import Pending
from kbroker.system.steps import Steps

T = TypeVar("T")

_MAX_MEMBER_ID_CHARS = 36
_RENEWAL_SINCE = 2
_NOT_LOADED = "The group has not fetched from it since this broker became its leader."


def check_member_id(member_id: str | None) -> str:
    if not member_id or len(member_id) > _MAX_MEMBER_ID_CHARS:
        message = f"A member's id has 1 to {_MAX_MEMBER_ID_CHARS} characters."
        raise ApiError(Error.INVALID_REQUEST, message)
    return member_id


def group_and_member(group_id: str | None, member_id: str | None) -> tuple[str, str]:
    if group_id is None:
        raise ApiError(Error.INVALID_REQUEST, "The request names no group.")
    return group_id, check_member_id(member_id)


def readable_partition(key: PartitionId, call: Call) -> Partition:
    if call.authorizer.is_checked and (topic := call.image.topics_by_id.get(key[0])):
        call.authorizer.require(Operation.READ, Resource.TOPIC, topic.name)
    return call.replicas.leading(*key)


def leader_if_moved(
    key: PartitionId, code: int, endpoints: list[NodeEndpoint], call: Call
) -> ShareLeader:
    if code != Error.NOT_LEADER_OR_FOLLOWER:
        return ShareLeader()
    leader = call.name_leader(*key, endpoints)
    return ShareLeader(leader.leader_id, leader.leader_epoch)


class Acknowledgements:
    """The acknowledgements of one request, and their outcomes."""

    def __init__(self) -> None:
        self._errors: dict[PartitionId, ApiError | None] = {}
        self._writes: dict[PartitionId, asyncio.Future[Error]] = {}

    def apply(
        self, session: ShareSession, topics: Sequence[ShareTopic], may_renew: bool, call: Call
    ) -> Steps[None]:
        highest = RENEW if may_renew and call.version >= _RENEWAL_SINCE else REJECT
        given = {
            (topic.topic_id, each.partition_index): each.acknowledgement_batches
            for topic in topics
            for each in topic.partitions
        }
        for key, batches in given.items():
            if self._errors:
                yield None
            self._errors[key] = None
            try:
                _validate(batches, highest)
                partition = readable_partition(key, call)
                if not batches:
                    continue
                if (loaded := call.shares.find(session.group_id, partition)) is None:
                    raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, _NOT_LOADED)
                if write := loaded.acknowledge(session.member_id, batches):
                    self._writes[key] = write
            except ApiError as error:
                self._errors[key] = error.with_traceback(None)

    def outcomes(self) -> list[tuple[PartitionId, Error, str | None]]:
        """Call it only once the writes have ended."""
        return [
            (key, error.code, error.message)
            if error
            else (key, self._writes[key].result() if key in self._writes else Error.NONE, None)
            for key, error in self._errors.items()
        ]

    def when_persisted(
        self, respond: Callable[[], T], fetch: Pending[Any] | None = None
    ) -> T | asyncio.Future[T]:
        """Responds after the writes and `fetch`. If the client leaves, `fetch` is cancelled."""
        awaited: list[Pending[Any]] = [*self._writes.values(), *([fetch] if fetch else [])]
        if not awaited:
            return respond()
        reply: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def on_done(_: object) -> None:
            while awaited and awaited[-1].done():
                awaited.pop()
            if awaited:
                awaited[-1].add_done_callback(on_done)
            elif not reply.done():
                try:
                    if fetch and not fetch.cancelled():
                        fetch.result()  # Raises if the fetch failed.
                    reply.set_result(respond())
                except Exception as error:  # noqa: BLE001
                    reply.set_exception(error)

        on_done(None)
        if fetch:
            reply.add_done_callback(lambda _: fetch.cancel())
        return reply


def _validate(batches: Sequence[Acknowledgement], highest: int) -> None:
    previous = -1
    for batch in batches:
        types, count = batch.acknowledge_types, batch.last_offset - batch.first_offset + 1
        if count <= 0 or batch.first_offset < previous:
            raise ApiError(Error.INVALID_REQUEST, "The offsets are not in order.")
        if len(types) not in (1, count) or min(types) < 0 or max(types) > highest:
            message = f"Give one type from 0 to {highest}, or one for each offset."
            raise ApiError(Error.INVALID_REQUEST, message)
        previous = batch.last_offset

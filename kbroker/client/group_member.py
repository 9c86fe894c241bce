"""A member of a classic consumer group, with the range assignor that stock consumers use."""

from contextlib import suppress

from kbroker.client import groups
from kbroker.protocol.classic_consumer import (
    CONSUMER_PROTOCOL,
    ClassicAssignment,
    Subscription,
    read_assignment,
    read_topics,
)
from kbroker.protocol.codec import encode
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.messages.heartbeat import HeartbeatRequest
from kbroker.protocol.messages.join_group import JoinedMember, JoinGroupRequest, JoinProtocol
from kbroker.protocol.messages.leave_group import LeaveGroupRequest
from kbroker.protocol.messages.sync_group import MemberAssignment, SyncGroupRequest
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import BrokerError, ClientError, check
from kbroker.rpc.router import Offsets, TopicPartition

_SESSION_TIMEOUT_MS = 45_000
_REBALANCE_TIMEOUT_MS = 300_000
_JOIN_TIMEOUT_S = _REBALANCE_TIMEOUT_MS / 1000 + 5
_LEAVE_TIMEOUT_S = 2
_JOIN_AGAIN = {
    Error.ILLEGAL_GENERATION,
    Error.MEMBER_ID_REQUIRED,
    Error.REBALANCE_IN_PROGRESS,
    Error.UNKNOWN_MEMBER_ID,
}


class GroupMember:
    def __init__(self, cluster: ClusterClient, group: str, topic: str) -> None:
        self._cluster = cluster
        self._group = group
        subscription = encode(Subscription(0, [topic]), 0, flexible=False)
        self._protocols = [JoinProtocol("range", subscription)]
        self._id, self._generation = "", -1

    async def join(self) -> list[TopicPartition]:
        while True:
            try:
                return await self._cluster.retrying(self._join)
            except BrokerError as error:
                if error.code not in _JOIN_AGAIN:
                    raise
                if error.code == Error.UNKNOWN_MEMBER_ID:
                    self._id = ""

    async def commit_and_heartbeat(self, offsets: Offsets) -> bool:
        """Returns False if the member must join again."""

        async def heartbeat() -> None:
            request = HeartbeatRequest(self._group, self._generation, self._id)
            reply = await self._cluster.ask_coordinator(self._group, request)
            check(reply.error_code, f"stay in group {self._group!r}")

        try:
            if offsets:
                await groups.commit(self._cluster, self._group, offsets, self._id, self._generation)
            await self._cluster.retrying(heartbeat)
        except BrokerError as error:
            if error.code not in _JOIN_AGAIN:
                raise
            return False
        return True

    async def leave(self) -> None:
        with suppress(ClientError):  # Its session will end in any case.
            request = LeaveGroupRequest(self._group, self._id)
            await self._cluster.ask_coordinator(self._group, request, _LEAVE_TIMEOUT_S)

    async def _join(self) -> list[TopicPartition]:
        group, ask = self._group, self._cluster.ask_coordinator
        timeouts = _SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS
        join = JoinGroupRequest(
            group, *timeouts, self._id, None, CONSUMER_PROTOCOL, self._protocols
        )
        joined = await ask(group, join, _JOIN_TIMEOUT_S)
        self._id, self._generation = joined.member_id or self._id, joined.generation_id
        is_foreign = joined.error_code == Error.INCONSISTENT_GROUP_PROTOCOL
        hint = "its members do not offer the range assignor" if is_foreign else None
        check(joined.error_code, f"join group {group!r}", hint)
        assignments = await self._assign(joined.members)
        sync = SyncGroupRequest(group, self._generation, self._id, assignments=assignments)
        sync.protocol_type, sync.protocol_name = joined.protocol_type, joined.protocol_name
        synced = await ask(group, sync, _JOIN_TIMEOUT_S)
        check(synced.error_code, f"join group {group!r}")
        topics = read_assignment(synced.assignment).topics
        return [(each.topic, index) for each in topics for index in each.partitions]

    async def _assign(self, members: list[JoinedMember]) -> list[MemberAssignment]:
        """`members` is empty unless this member is the group's leader."""
        subscribers: dict[str, list[str]] = {}
        for member in sorted(members, key=lambda each: each.member_id):
            for topic in dict.fromkeys(read_topics(member.metadata)):
                subscribers.setdefault(topic, []).append(member.member_id)
        assignments: dict[str, list[TopicPartition]] = {each.member_id: [] for each in members}
        for found in (await self._cluster.metadata(subscribers)).topics:
            name, count = found.name or "", len(found.partitions)
            readers = subscribers[name]
            for index in range(count):
                assignments[readers[index * len(readers) // count]].append((name, index))
        return [
            MemberAssignment(name, encode(ClassicAssignment(0, by_topic(own)), 0, flexible=False))
            for name, own in assignments.items()
        ]

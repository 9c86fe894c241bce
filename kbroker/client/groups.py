"""Admin calls for groups: listing, describing and deleting them, and their committed offsets."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from kbroker.protocol.apis import Api
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_assignment
from kbroker.protocol.errors import Error, MalformedError
from kbroker.protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    NewStart,
    NewStarts,
)
from kbroker.protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from kbroker.protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker.protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker.protocol.messages.describe_positions import DescribePositionsRequest
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    PartitionStart,
    WantedShareGroup,
)
from kbroker.protocol.messages.list_groups import ListedGroup, ListGroupsRequest
from kbroker.protocol.messages.offset_commit import (
    CommitPartition,
    CommitTopic,
    OffsetCommitRequest,
)
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest
from kbroker.protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker.rpc.cluster_client import ClusterClient, retried
from kbroker.rpc.errors import check
from kbroker.rpc.router import TopicPartition

SHARE = "share"
_OF_ANOTHER_TYPE = Error.GROUP_ID_NOT_FOUND, Error.UNSUPPORTED_VERSION


class MemberDescription(NamedTuple):
    id: str
    client_id: str
    host: str
    partitions: list[TopicPartition]


class GroupDescription(NamedTuple):
    state: str
    protocol: str  # classic, consumer or share
    members: list[MemberDescription]


class CommittedOffset(NamedTuple):
    offset: int
    metadata: str = ""


@retried
async def list_all(cluster: ClusterClient, *, shared: bool = False) -> list[ListedGroup]:
    """The groups that can have committed offsets or, with `shared`, the share groups."""
    found: dict[str, ListedGroup] = {}
    for reply in await cluster.ask_each_broker(ListGroupsRequest()):
        check(reply.error_code, "list the groups")
        found |= {g.group_id: g for g in reply.groups if shared == (g.group_type.lower() == SHARE)}
    return [found[name] for name in sorted(found)]


@retried
async def describe(cluster: ClusterClient, name: str) -> GroupDescription | None:
    coordinator, doing = await cluster.coordinator(name), f"describe group {name!r}"
    if Api.CONSUMER_GROUP_DESCRIBE in coordinator.versions:
        (found,) = (await coordinator.call(ConsumerGroupDescribeRequest([name]))).groups
        if found.error_code not in _OF_ANOTHER_TYPE:
            check(found.error_code, doing, found.error_message)
            return GroupDescription(
                found.group_state, "consumer", list(map(_consumer, found.members))
            )
    (found,) = (await coordinator.call(DescribeGroupsRequest([name]))).groups
    if found.error_code != Error.GROUP_ID_NOT_FOUND:
        check(found.error_code, doing, found.error_message)
    if found.error_code or found.group_state == "Dead":
        return await describe_share_group(cluster, name)
    members = [_classic(each, found.protocol_type) for each in found.members]
    return GroupDescription(found.group_state, "classic", members)


@retried
async def describe_share_group(cluster: ClusterClient, name: str) -> GroupDescription | None:
    coordinator = await cluster.coordinator(name)
    if Api.SHARE_GROUP_DESCRIBE not in coordinator.versions:
        return None
    (found,) = (await coordinator.call(ShareGroupDescribeRequest([name]))).groups
    if found.error_code in _OF_ANOTHER_TYPE:
        return None
    check(found.error_code, f"describe group {name!r}", found.error_message)
    return GroupDescription(found.group_state, SHARE, list(map(_consumer, found.members)))


@retried
async def has_hidden_topics(cluster: ClusterClient, name: str) -> bool:
    """Whether the group reads topics that the user may not describe. Kafka does not tell."""
    coordinator = await cluster.coordinator(name)
    if not await coordinator.offers(Api.DESCRIBE_POSITIONS):
        return False
    reply = await coordinator.call(DescribePositionsRequest(name))
    check(reply.error_code, f"describe group {name!r}")
    return bool(reply.has_hidden_topics)


@retried
async def committed(
    cluster: ClusterClient, name: str, *, stable: bool = False
) -> dict[TopicPartition, CommittedOffset]:
    """With `stable`, it waits for transactions that are committing offsets."""
    reply = await cluster.ask_coordinator(name, OffsetFetchRequest(name, None, [], stable))
    doing, found = f"read the offsets of group {name!r}", {}
    if reply.error_code != Error.GROUP_ID_NOT_FOUND:
        check(reply.error_code, doing)
    for topic in reply.topics:
        for each in topic.partitions:
            check(each.error_code, doing)
            if each.committed_offset >= 0:
                stored = CommittedOffset(each.committed_offset, each.metadata or "")
                found[topic.name, each.partition_index] = stored
    return dict(sorted(found.items()))


@retried
async def share_start_offsets(
    cluster: ClusterClient, group: str
) -> dict[TopicPartition, PartitionStart]:
    """The share group's start offset and lag in each partition."""
    request = DescribeShareGroupOffsetsRequest([WantedShareGroup(group, None)])
    (found,) = (await cluster.ask_coordinator(group, request)).groups
    check(found.error_code, f"read the offsets of group {group!r}", found.error_message)
    return {(t.topic_name, p.partition_index): p for t in found.topics for p in t.partitions}


@retried
async def set_share_start_offsets(
    cluster: ClusterClient, name: str, offsets: Mapping[TopicPartition, int]
) -> None:
    topics: dict[str, NewStarts] = {}
    for (topic, index), offset in offsets.items():
        topics.setdefault(topic, NewStarts(topic)).partitions.append(NewStart(index, offset))
    request = AlterShareGroupOffsetsRequest(name, list(topics.values()))
    reply = await cluster.ask_coordinator(name, request)
    for each in reply, *(each for topic in reply.responses for each in topic.partitions):
        check(each.error_code, f"reset group {name!r}", each.error_message)


@retried
async def commit(
    cluster: ClusterClient,
    name: str,
    offsets: Mapping[TopicPartition, int],
    member_id: str = "",
    generation: int = -1,
) -> None:
    topics: dict[str, CommitTopic] = {}
    for (topic, index), offset in offsets.items():
        topics.setdefault(topic, CommitTopic(topic)).partitions.append(
            CommitPartition(index, offset)
        )
    request = OffsetCommitRequest(name, generation, member_id, topics=list(topics.values()))
    for topic in (await cluster.ask_coordinator(name, request)).topics:
        for each in topic.partitions:
            has_members = each.error_code == Error.UNKNOWN_MEMBER_ID and not member_id
            code = Error.NON_EMPTY_GROUP if has_members else each.error_code
            check(code, f"commit for group {name!r}")


@retried
async def delete(cluster: ClusterClient, name: str) -> None:
    (outcome,) = (await cluster.ask_coordinator(name, DeleteGroupsRequest([name]))).results
    check(outcome.error_code, f"delete group {name!r}", outcome.error_message)


def _consumer(member: Any) -> MemberDescription:
    topics = member.assignment.topic_partitions
    return _member(member, [(each.topic_name, n) for each in topics for n in each.partitions])


def _classic(member: Any, protocol_type: str) -> MemberDescription:
    topics = []
    if protocol_type == CONSUMER_PROTOCOL:
        with suppress(MalformedError):
            topics = read_assignment(member.member_assignment).topics
    return _member(member, [(each.topic, n) for each in topics for n in each.partitions])


def _member(member: Any, assigned: list[TopicPartition]) -> MemberDescription:
    host = member.client_host.lstrip("/")
    return MemberDescription(member.member_id, member.client_id, host, sorted(assigned))

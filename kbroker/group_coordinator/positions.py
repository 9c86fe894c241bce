"""The positions of a broker's groups and the ends of its logs, from which lag follows."""

from kbroker.group_coordinator.coordinator import GroupCoordinator
from kbroker.group_coordinator.shard import GroupCoordinatorShard
from kbroker.group_coordinator.share.group import ShareGroup
from kbroker.protocol.messages.describe_positions import (
    DescribePositionsResponse,
    GroupPositions,
    LedTopic,
    TopicPositions,
)
from kbroker.protocol.resources import REDRIVE_PREFIX
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.steps import Steps


def all_positions(
    replicas: ReplicaManager, groups: GroupCoordinator
) -> Steps[DescribePositionsResponse]:
    """Leaves out the groups under which kbroker stores its own progress."""
    found = DescribePositionsResponse()
    for shard in groups.shards.serving:
        for name in list(shard.groups):
            if not groups.reserved.keeps_offsets(name) and not name.startswith(REDRIVE_PREFIX):
                found.groups.append((yield from group_positions(shard, name)))
            yield None
        if not shard.log.is_lost:
            found.shards.append(shard.log.partition.index)
    found.led_topics = yield from _led_topics(replicas)
    return found


def group_positions(shard: GroupCoordinatorShard, group_id: str) -> Steps[GroupPositions]:
    """Lists each topic in which the group has a position, or to which a member subscribes."""
    image, group, topics = shard.image, shard.groups.get(group_id), dict[str, TopicPositions]()

    def entry(name: str) -> TopicPositions:
        return topics.get(name) or topics.setdefault(name, TopicPositions(name))

    if isinstance(group, ShareGroup):
        for (topic_id, index), head in group.heads.copy().items():
            if topic := image.topics_by_id.get(topic_id):
                own = entry(topic.name)
                if head.start_offset >= 0:
                    own.partitions.append(index)
                    own.offsets.append(head.end_offset - head.unsettled)
            yield None
    elif group:
        for (name, index), stored in dict(shard.offsets.of(group_id)).items():
            if stored.offset >= 0 and image.has_partition(name, index):
                own = entry(name)
                own.partitions.append(index)
                own.offsets.append(stored.offset)
            yield None
        subscribed = None if group.is_empty else (yield from group.subscription_reader()())
        for name in sorted(subscribed or ()):
            if name in image.topics:
                entry(name)
            yield None
    return GroupPositions(group_id, list(topics.values()))


def _led_topics(replicas: ReplicaManager) -> Steps[list[LedTopic]]:
    topics: dict[bytes, LedTopic] = {}
    for partition in replicas:
        log, followers, end = partition.log, partition.followers, partition.high_watermark
        # A new leader's high watermark may still be behind the previous leader's (KIP-207).
        if not partition.error and not (followers and end < followers.epoch_start):
            led = topics.get(log.topic_id) or LedTopic(log.topic_id)
            led.partitions.append(partition.index)
            led.start_offsets.append(log.start_offset)
            led.high_watermarks.append(end)
            topics[log.topic_id] = led
        yield None
    return list(topics.values())

"""DescribePositions, kbroker's own: how far a broker's logs reach, and how far its groups read."""

from kbroker.protocol.schema import NO_UUID, Int16, Int32, Int64, Uuid, struct, wire


@struct
class DescribePositionsRequest:
    group_id: str | None = None  # Null asks for all groups and logs, which only a broker may do.


@struct
class LedTopic:
    topic_id: Uuid = NO_UUID
    partitions: list[Int32] = wire()
    start_offsets: list[Int64] = wire()
    high_watermarks: list[Int64] = wire()


@struct
class TopicPositions:
    name: str = ""
    partitions: list[Int32] = wire()  # Those in which the group has a position.
    offsets: list[Int64] = wire()  # A share group's is raised by what it has settled past it.


@struct
class GroupPositions:
    group_id: str = ""
    topics: list[TopicPositions] = wire()


@struct
class DescribePositionsResponse:
    error_code: Int16 = 0
    has_hidden_topics: bool = False  # The named group also reads topics that the user may not see.
    led_topics: list[LedTopic] = wire()
    shards: list[Int32] = wire()  # The partitions of the offsets topic whose groups are listed.
    groups: list[GroupPositions] = wire()

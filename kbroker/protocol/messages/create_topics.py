"""CreateTopics: create topics, with a partition count or explicit replicas."""

from kbroker.protocol.schema import NO_UUID, Int8, Int16, Int32, Uuid, struct, wire


@struct
class ReplicaAssignment:
    partition_index: Int32 = 0
    broker_ids: list[Int32] = wire()


@struct
class NewTopicConfig:
    name: str = ""
    value: str | None = ""


@struct
class NewTopic:
    name: str = ""
    num_partitions: Int32 = 0
    replication_factor: Int16 = 0
    assignments: list[ReplicaAssignment] = wire()
    configs: list[NewTopicConfig] = wire()


@struct
class CreateTopicsRequest:
    topics: list[NewTopic] = wire()
    timeout_ms: Int32 = 60000
    validate_only: bool = False


@struct
class CreatedTopicConfig:
    name: str = ""
    value: str | None = ""
    read_only: bool = False
    config_source: Int8 = -1
    is_sensitive: bool = False


@struct
class CreatedTopic:
    name: str = ""
    topic_id: Uuid = wire(NO_UUID, since=7)
    error_code: Int16 = 0
    error_message: str | None = ""
    topic_config_error_code: Int16 = wire(0, since=5, tag=0)
    num_partitions: Int32 = wire(-1, since=5)
    replication_factor: Int16 = wire(-1, since=5)
    configs: list[CreatedTopicConfig] | None = wire(since=5)


@struct
class CreateTopicsResponse:
    throttle_time_ms: Int32 = 0
    topics: list[CreatedTopic] = wire()

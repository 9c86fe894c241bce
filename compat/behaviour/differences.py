"""Where kbroker differs from Kafka on purpose. docs/compatibility.md lists exactly these."""

from typing import NamedTuple

from kbroker.protocol.errors import Error

ANY = object()


class Difference(NamedTuple):
    """It excuses only the steps inside `with client.differs(...)`, and must occur in each block."""

    summary: str
    reason: str
    # Patterns for the paths that may differ, such as `*.error_code`, each with kbroker's value.
    fields: dict

    def shown_as(self, fields):
        """The same difference, in a reply of another shape."""
        return self._replace(fields=fields)


FEWER_APIS = Difference(
    "ApiVersions lists fewer APIs and features.",
    "Only what works is advertised. Each one that is listed has Kafka's range of versions. "
    "`metadata.version` is always 4.4-IV2, and no feature's level can be changed.",
    {".rest.api_keys": [], ".rest.*_features": [], ".rest.finalized_features_epoch": 1},
)
FIRST_SEQUENCE = Difference(
    "A partition that has never held a record accepts only sequence 0 from a producer, unless a "
    "topic of its name was deleted within `producer.id.expiration.ms`.",
    "Otherwise pipelined writes to a new topic can lose their first batch.",
    {"*.error_code": Error.OUT_OF_ORDER_SEQUENCE_NUMBER, "*.base_offset": -1, "*_message": ANY},
)
NO_OVERTAKING = Difference(
    "When a producer that a partition does not know was told to retry a batch, its later batches "
    "are NOT_LEADER_OR_FOLLOWER, once each, until it resends that one.",
    "Kafka stores the later batch, and the refused one is then out of order and lost.",
    {"*.error_code": Error.NOT_LEADER_OR_FOLLOWER, "*.base_offset": -1, "*_message": ANY}
    | {"*.current_leader*": ANY, ".node_endpoints": ANY},
)
DECOMPRESSION_LIMIT = Difference(
    "A batch that decompresses to more than 128 MiB is INVALID_RECORD.",
    "kbroker holds a batch's records in memory to check them, where Kafka streams them.",
    {"*.error_code": Error.INVALID_RECORD, "*.base_offset": -1, "*.error_message": ANY},
)
MALFORMED_RECORDS = Difference(
    "A batch with an unknown codec, bytes that do not decompress, non-consecutive offset "
    "deltas or the delete horizon flag is INVALID_RECORD.",
    "Kafka answers UNKNOWN_SERVER_ERROR, or stores a batch that misleads readers.",
    {"*.error_code": Error.INVALID_RECORD, "*.base_offset": -1, "*.record_errors": ANY},
)
EXPLAINED_REFUSALS = Difference(
    "An error response may carry a message where Kafka's has none.",
    "The code alone seldom names the cause.",
    {"*.error_message": "<message>"},
)
REPEATED_PARTITION = Difference(
    "A Produce that names a partition twice stores and answers both batches.",
    "Kafka silently drops the first one.",
    {".responses*": ANY},
)
DELETED_WHILE_FETCHED = Difference(
    "A delayed fetch or a fetch session whose topic is deleted gets the same error as a new fetch: "
    "UNKNOWN_TOPIC_ID, if it used a topic id.",
    "Kafka returns UNKNOWN_TOPIC_OR_PARTITION. Clients refresh their metadata on both.",
    {"*.error_code": Error.UNKNOWN_TOPIC_ID, "*.aborted_transactions": []},
)
LIVE_TIMESTAMPS = Difference(
    "The record with the largest timestamp is never one that DeleteRecords removed.",
    "Kafka returns such a record until its segment is deleted, and a fetch at that offset fails.",
    {"*.offset": ANY, "*.timestamp": ANY},
)
WHOLE_BATCHES = Difference(
    "A fetch ends on a whole batch, where Kafka fills the limit with part of the next.",
    "Clients discard the partial batch and fetch it again.",
    {"*.fragment_bytes": 0},
)
ONLY_OVERLAPPING_ABORTS = Difference(
    "A `read_committed` fetch lists no aborted transaction that begins after its last record.",
    "Kafka lists some, as far as its offset index happens to reach. Clients ignore them.",
    {"*.aborted_transactions": []},
)
LATE_RESEND = Difference(
    "A resent batch of an ended transaction has no effect on the producer's next batch.",
    "Kafka then rejects the correct sequence as out of order, which fails a valid transaction.",
    {"*.error_code": Error.NONE, "*.base_offset": ANY, "*.error_message": None},
)
OWN_SETTINGS = Difference(
    "DescribeConfigs and CreateTopics also list settings that Kafka does not have.",
    "They are kbroker's own settings.",
    {".results.0.configs": ANY},
)
OWN_DEFAULTS = Difference(
    "A few broker settings have other defaults; configuration.md names them.",
    "They suit a small cluster, or Kafka's default needs Java.",
    {".results.0.configs.0.*": ANY},
)

FEWER_BROKER_SETTINGS = Difference(
    "A broker lists only the settings that kbroker has, and only topics' defaults, connection "
    "limits and a listener's key and trust stores change while it runs.",
    "The others tune parts of Kafka that have no counterpart here.",
    {".results.0.configs": [], "*.read_only": True},
)
NO_LOGGERS_OR_CLIENT_METRICS = Difference(
    "Broker loggers and client metrics are not listed, and describing them is INVALID_REQUEST.",
    "kbroker has neither.",
    {".results.0.error_code": 42, ".results.0.error_message": ANY, ".config_resources": ANY},
)
NO_UNKNOWN_SERVER_ERROR = Difference(
    "A faulty request that Kafka answers with UNKNOWN_SERVER_ERROR gets the code that names its "
    "fault, mostly INVALID_REQUEST. A negative byte limit in a fetch counts as zero.",
    "Kafka's answer blames the broker for a fault of the request.",
    {
        ".responses.0.error_code": 42,
        ".responses.0.error_message": ANY,
        ".topics.0.error_code": 17,
        ".topics.0.topic_authorized_operations": ANY,
        ".error_code": 25,
        ".member_id": ANY,
    },
)
STATIC_MEMBER_OF_A_FULL_GROUP = Difference(
    "A static member that restarts gets its place back in a group of `group.max.size` members.",
    "Kafka locks it out until its old session ends, although the group would not grow.",
    {".error_code": 0}
    | dict.fromkeys([".generation_id", ".protocol_*", ".leader", ".member_id"], ANY),
)
PATTERNS_AT_ONCE = Difference(
    "A heartbeat with a new regular expression is answered with the partitions that match it.",
    "Kafka matches in the background, so the member idles until a later heartbeat.",
    {".member_epoch": ANY, ".assignment.topic_partitions": ANY},
)
STATIC_CONSUMER_REJOINS = Difference(
    "A static member of a KIP-848 group may join again under its own member id without leaving.",
    "Kafka's UNRELEASED_INSTANCE_ID is fatal to a member that was fenced, or lost a reply.",
    {".error_code": 0}
    | dict.fromkeys([".error_message", ".member_*", ".heartbeat_interval_ms", ".assignment"], ANY),
)
TAKEN_MEMBER_ID = Difference(
    "A static member that returns under another member's id is FENCED_INSTANCE_ID.",
    "Kafka overwrites the other member, which is never asked to give its partitions up.",
    {".error_code": Error.FENCED_INSTANCE_ID, ".member_id": None, ".assignment": None}
    | {".member_epoch": 0, ".heartbeat_interval_ms": 0},
)
FEWER_GROUP_SETTINGS = Difference(
    "A group has no `streams.*` settings, and setting one is INVALID_CONFIG.",
    "kbroker has no streams groups.",
    {".results.0.configs": [], ".responses.0.error_code": Error.INVALID_CONFIG},
)
UNUSABLE_DEAD_LETTER_TOPIC = Difference(
    "A dead-letter topic whose name is illegal or lacks the broker's prefix is INVALID_CONFIG.",
    "Kafka stores the name, and then drops each record that it cannot write there.",
    {".responses.0.error_code": Error.INVALID_CONFIG},
)
DEAD_LETTER_TOPIC_ID = Difference(
    "A dead-letter record without a copy also has the header `__dlq.errors.topic.id`.",
    "A topic's name and an offset alone could refer to a record of a re-created topic.",
    {".count": 2},
)
SHARES_AT_ONCE = Difference(
    "A member of a share group gets its partitions with its first heartbeat, so epochs differ.",
    "Kafka prepares their state in the background, and the member idles until a later one.",
    {".assignment.topic_partitions": ANY},
)
JOINED_RUNS = Difference(
    "A share fetch may return one range of acquired offsets where Kafka returns two.",
    "Kafka's ranges follow its cache. The records and their delivery counts are the same.",
    {"*.acquired_records": ANY},
)
EXACT_SHARE_START = Difference(
    "A share group's start offset is stored at its first fetch, and with each acknowledgement.",
    "Kafka stores it later, so with `latest` a restart before the first write would skip records.",
    {"*.start_offset": 2},
)
INTERNAL_PARTITIONS = Difference(
    "CreatePartitions on an internal topic is INVALID_PARTITIONS.",
    "Groups would map to other partitions of the topic, and lose their offsets.",
    {".results.0.error_code": 37, ".results.0.error_message": ANY},
)


ONLY_BYTE_QUOTAS = Difference(
    "A quota other than `producer_byte_rate` and `consumer_byte_rate` is INVALID_REQUEST.",
    "It would have no effect.",
    {"*.error_code": Error.INVALID_REQUEST, "*.error_message": ANY},
)

AS_INVALID_REQUEST = {"*.error_code": Error.INVALID_REQUEST}


def declared():
    return [value for value in globals().values() if isinstance(value, Difference)]

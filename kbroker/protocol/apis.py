"""Kafka's API keys: each API's key, its versions, and the module of its messages."""

from enum import Enum
from functools import cached_property
from importlib import import_module

_NEVER = 2**15
_FIRST_OWN_KEY = 20_000
OWN_CLIENT = "kbroker"  # ApiVersions lists our own APIs only to software of this name.


class Api(Enum):
    """A member's name, in lower case, is its module in `messages`."""

    # key, oldest version, newest version, first flexible version
    PRODUCE = 0, 0, 13, 9
    FETCH = 1, 4, 18, 12
    LIST_OFFSETS = 2, 1, 11, 6
    METADATA = 3, 0, 13, 9
    OFFSET_COMMIT = 8, 2, 10, 8
    OFFSET_FETCH = 9, 1, 10, 6
    FIND_COORDINATOR = 10, 0, 6, 3
    JOIN_GROUP = 11, 0, 9, 6
    HEARTBEAT = 12, 0, 4, 4
    LEAVE_GROUP = 13, 0, 5, 4
    SYNC_GROUP = 14, 0, 5, 4
    DESCRIBE_GROUPS = 15, 0, 6, 5
    LIST_GROUPS = 16, 0, 5, 3
    SASL_HANDSHAKE = 17, 0, 1, _NEVER
    API_VERSIONS = 18, 0, 5, 3
    CREATE_TOPICS = 19, 2, 7, 5
    DELETE_TOPICS = 20, 1, 6, 4
    DELETE_RECORDS = 21, 0, 2, 2
    INIT_PRODUCER_ID = 22, 0, 5, 2
    OFFSET_FOR_LEADER_EPOCH = 23, 2, 4, 4
    ADD_PARTITIONS_TO_TXN = 24, 0, 5, 3
    ADD_OFFSETS_TO_TXN = 25, 0, 4, 3
    END_TXN = 26, 0, 5, 3
    WRITE_TXN_MARKERS = 27, 1, 2, 1
    TXN_OFFSET_COMMIT = 28, 0, 6, 3
    DESCRIBE_ACLS = 29, 1, 3, 2
    CREATE_ACLS = 30, 1, 3, 2
    DELETE_ACLS = 31, 1, 3, 2
    DESCRIBE_CONFIGS = 32, 1, 4, 4
    ALTER_CONFIGS = 33, 0, 2, 2
    ALTER_REPLICA_LOG_DIRS = 34, 1, 2, 2
    DESCRIBE_LOG_DIRS = 35, 1, 5, 2
    SASL_AUTHENTICATE = 36, 0, 2, 2
    CREATE_PARTITIONS = 37, 0, 3, 2
    DELETE_GROUPS = 42, 0, 3, 2
    ELECT_LEADERS = 43, 0, 2, 2
    INCREMENTAL_ALTER_CONFIGS = 44, 0, 1, 1
    ALTER_PARTITION_REASSIGNMENTS = 45, 0, 1, 0
    LIST_PARTITION_REASSIGNMENTS = 46, 0, 0, 0
    OFFSET_DELETE = 47, 0, 0, _NEVER
    DESCRIBE_CLIENT_QUOTAS = 48, 0, 1, 1
    ALTER_CLIENT_QUOTAS = 49, 0, 1, 1
    DESCRIBE_USER_SCRAM_CREDENTIALS = 50, 0, 0, 0
    ALTER_USER_SCRAM_CREDENTIALS = 51, 0, 0, 0
    DESCRIBE_QUORUM = 55, 0, 2, 0
    DESCRIBE_CLUSTER = 60, 0, 2, 0
    DESCRIBE_PRODUCERS = 61, 0, 0, 0
    UNREGISTER_BROKER = 64, 0, 0, 0
    DESCRIBE_TRANSACTIONS = 65, 0, 0, 0
    LIST_TRANSACTIONS = 66, 0, 2, 0
    CONSUMER_GROUP_HEARTBEAT = 68, 0, 1, 0
    CONSUMER_GROUP_DESCRIBE = 69, 0, 1, 0
    LIST_CONFIG_RESOURCES = 74, 0, 1, 0
    DESCRIBE_TOPIC_PARTITIONS = 75, 0, 0, 0
    SHARE_GROUP_HEARTBEAT = 76, 1, 1, 0
    SHARE_GROUP_DESCRIBE = 77, 1, 1, 0
    SHARE_FETCH = 78, 1, 2, 0
    SHARE_ACKNOWLEDGE = 79, 1, 2, 0
    DESCRIBE_SHARE_GROUP_OFFSETS = 90, 0, 1, 0
    ALTER_SHARE_GROUP_OFFSETS = 91, 0, 0, 0
    DELETE_SHARE_GROUP_OFFSETS = 92, 0, 0, 0
    ACT_FOR = _FIRST_OWN_KEY, 0, 0, 0
    FIND_RECORDS = _FIRST_OWN_KEY + 1, 0, 0, 0
    QUEUE_STATE = _FIRST_OWN_KEY + 2, 0, 0, 0
    DESCRIBE_QUEUES = _FIRST_OWN_KEY + 3, 0, 0, 0
    HOLD_COMPACTION = _FIRST_OWN_KEY + 4, 0, 0, 0
    READ_SCHEMA_LOG = _FIRST_OWN_KEY + 5, 0, 0, 0
    CHANGE_SCHEMAS = _FIRST_OWN_KEY + 6, 0, 0, 0
    DESCRIBE_METADATA_VERSION = _FIRST_OWN_KEY + 10, 0, 0, 0
    UPGRADE_METADATA_VERSION = _FIRST_OWN_KEY + 11, 0, 0, 0
    DESCRIBE_OPEN_TRANSACTIONS = _FIRST_OWN_KEY + 12, 0, 0, 0
    ABORT_TRANSACTION = _FIRST_OWN_KEY + 13, 0, 0, 0
    DESCRIBE_POSITIONS = _FIRST_OWN_KEY + 14, 0, 0, 0

    def __init__(self, key: int, oldest: int, newest: int, flexible_since: int) -> None:
        self.key = key
        self.versions = range(oldest, newest + 1)
        self.flexible_since = flexible_since
        self.is_own = key >= _FIRST_OWN_KEY  # Kafka has no such API.

    @classmethod
    def of(cls, message: object) -> "Api":
        return cls[type(message).__module__.rpartition(".")[2].upper()]

    @property
    def title(self) -> str:
        """Kafka's spelling, such as `ListOffsets`."""
        return self.name.title().replace("_", "")

    @cached_property
    def request_type(self) -> type:
        return self._message_type("Request")

    @cached_property
    def response_type(self) -> type:
        return self._message_type("Response")

    def is_flexible(self, version: int) -> bool:
        return version >= self.flexible_since

    def has_response_header_tags(self, version: int) -> bool:
        # A client must be able to read ApiVersions' header before it knows what we speak.
        return self.is_flexible(version) and self is not Api.API_VERSIONS

    def _message_type(self, suffix: str) -> type:
        module = import_module(f"kbroker.protocol.messages.{self.name.lower()}")
        message_type: type = getattr(module, self.title + suffix)
        return message_type

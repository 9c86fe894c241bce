"""The records of `__consumer_offsets`, in Kafka's format so that its tools can read them."""

from kbroker.group_coordinator import consumer_records as consumer
from kbroker.group_coordinator import share_records as share
from kbroker.protocol.codec import decode, encode
from kbroker.protocol.errors import MalformedError
from kbroker.protocol.messages.queue_state import QueueBlock, QueueHead
from kbroker.protocol.schema import NO_UUID, Int32, Int64, Uuid, struct, wire
from kbroker.replication.state_log import Entry, encode_entry


@struct
class OffsetCommitKey:
    group_id: str = ""
    topic: str = ""
    partition: Int32 = 0


@struct
class OffsetCommitValue:
    offset: Int64 = -1
    leader_epoch: Int32 = wire(-1, since=3)
    metadata: str = ""
    commit_timestamp: Int64 = -1
    expire_timestamp: Int64 = wire(-1, since=1, until=1)
    topic_id: Uuid = wire(NO_UUID, since=4, tag=0)


@struct
class GroupMetadataKey:
    group_id: str = ""


@struct
class GroupMetadataMember:
    member_id: str = ""
    instance_id: str | None = wire(None, since=3)
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: Int32 = wire(-1, since=1)
    session_timeout_ms: Int32 = 0
    subscription: bytes = b""
    assignment: bytes = b""


@struct
class GroupMetadataValue:
    protocol_type: str = ""
    generation: Int32 = 0
    protocol_name: str | None = None
    leader_id: str | None = None
    state_timestamp: Int64 = wire(-1, since=2)
    members: list[GroupMetadataMember] = wire()


Key = OffsetCommitKey | GroupMetadataKey | consumer.ConsumerKey | share.ShareKey
Value = OffsetCommitValue | GroupMetadataValue | consumer.ConsumerValue | share.ShareValue
# None as the value deletes the key.
GroupRecord = tuple[Key, Value | None]

_CLASSES: dict[int, tuple[type[Key], type[Value]]] = {
    1: (OffsetCommitKey, OffsetCommitValue),
    2: (GroupMetadataKey, GroupMetadataValue),
    3: (consumer.GroupEpochKey, consumer.GroupEpochValue),
    5: (consumer.MemberMetadataKey, consumer.MemberMetadata),
    6: (consumer.TargetEpochKey, consumer.TargetEpochValue),
    7: (consumer.TargetAssignmentKey, consumer.TargetAssignmentValue),
    8: (consumer.CurrentAssignmentKey, consumer.CurrentAssignmentValue),
    10: (share.ShareMemberKey, share.ShareMemberMetadata),
    11: (share.ShareEpochKey, share.ShareEpochValue),
    # Kafka's tools skip record types that they do not know.
    20_000: (share.StateHeadKey, QueueHead),
    20_001: (share.StateBlockKey, QueueBlock),
}
_KEY_TYPES = {key_class: key_type for key_type, (key_class, _) in _CLASSES.items()}
_NEWEST_VALUE_VERSION = 4
_FLEXIBLE_SINCE = 4


def to_entry(record: GroupRecord) -> Entry:
    key, value = record
    key_bytes = _KEY_TYPES[type(key)].to_bytes(2) + encode(key, 0, flexible=False)
    if value is None:
        return key_bytes, None
    version = _version_for(value)
    body = encode(value, version, flexible=_is_flexible(key, version))
    return key_bytes, version.to_bytes(2) + body


def encode_group_record(record: GroupRecord) -> bytes:
    """Encodes a record for `BatchDraft.add`."""
    return encode_entry(to_entry(record))


def from_entry(key_bytes: bytes, value_bytes: bytes | None) -> GroupRecord:
    """Raises `MalformedError`."""
    key_type, version = int.from_bytes(key_bytes[:2]), int.from_bytes((value_bytes or b"")[:2])
    if key_type not in _CLASSES or version > _NEWEST_VALUE_VERSION:
        raise MalformedError(f"record type {key_type}, version {version} is of a newer release")
    key_class, value_class = _CLASSES[key_type]
    key = decode(key_class, key_bytes[2:], 0, flexible=False)
    if value_bytes is None:
        return key, None
    return key, decode(value_class, value_bytes[2:], version, flexible=_is_flexible(key, version))


def _is_flexible(key: Key, version: int) -> bool:
    return version >= _FLEXIBLE_SINCE or not isinstance(key, OffsetCommitKey | GroupMetadataKey)


def _version_for(value: Value) -> int:
    if isinstance(value, OffsetCommitValue):
        return 4 if value.expire_timestamp == -1 else 1
    return 3 if isinstance(value, GroupMetadataValue) else 0

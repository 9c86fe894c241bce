"""The consumer protocol: a classic group member's subscription and assignment, as bytes."""

from kbroker.protocol.codec import decode
from kbroker.protocol.messages.common import NamedPartitions
from kbroker.protocol.schema import Int16, Int32, struct, wire

CONSUMER_PROTOCOL = "consumer"
_NEWEST_VERSION = 3  # Later ones only add fields at the end.


@struct
class _SubscriptionStart:
    version: Int16 = 0
    topics: list[str] = wire()


@struct
class Subscription:
    version: Int16 = 0
    topics: list[str] = wire()
    user_data: bytes | None = None
    owned: list[NamedPartitions] = wire(since=1)
    generation: Int32 = wire(-1, since=2)
    rack_id: str | None = wire(None, since=3)


@struct
class ClassicAssignment:
    version: Int16 = 0
    topics: list[NamedPartitions] = wire()
    user_data: bytes | None = None


def read_topics(metadata: bytes) -> list[str]:
    """Raises `MalformedError`, as the other readers do."""
    return decode(_SubscriptionStart, metadata, 0, flexible=False).topics


def read_subscription(metadata: bytes) -> Subscription:
    return decode(Subscription, metadata, version_of(metadata), flexible=False)


def read_assignment(data: bytes) -> ClassicAssignment:
    return decode(ClassicAssignment, data, 0, flexible=False) if data else ClassicAssignment()


def version_of(metadata: bytes) -> int:
    return min(int.from_bytes(metadata[:2]), _NEWEST_VERSION)

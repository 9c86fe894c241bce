"""The errors of a request to a broker, with messages for people."""

from kbroker.errors import KbrokerError
from kbroker.protocol.errors import Error

_RETRIABLE = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.FENCED_LEADER_EPOCH,
    Error.KAFKA_STORAGE_ERROR,
    Error.LEADER_NOT_AVAILABLE,
    Error.NOT_CONTROLLER,
    Error.NOT_COORDINATOR,
    Error.NOT_ENOUGH_REPLICAS,
    Error.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    Error.NOT_LEADER_OR_FOLLOWER,
    Error.OFFSET_NOT_AVAILABLE,
    Error.REPLICA_NOT_AVAILABLE,
    Error.REQUEST_TIMED_OUT,
    Error.THROTTLING_QUOTA_EXCEEDED,
    Error.UNKNOWN_LEADER_EPOCH,
    Error.UNSTABLE_OFFSET_COMMIT,
}
_EXPLANATIONS: dict[int, str] = {
    Error.CLUSTER_AUTHORIZATION_FAILED: "this user lacks a right to the cluster",
    Error.GROUP_AUTHORIZATION_FAILED: "this user lacks a right to the group",
    Error.TOPIC_AUTHORIZATION_FAILED: "this user lacks a right to the topic",
    Error.GROUP_ID_NOT_FOUND: "there is no such group",
    Error.INVALID_TOPIC_EXCEPTION: "use up to 249 letters, digits, '.', '_' and '-'",
    Error.KAFKA_STORAGE_ERROR: "its disk is full or has failed; see the broker's log",
    Error.MESSAGE_TOO_LARGE: "a record is too large; raise the topic's max.message.bytes",
    Error.NON_EMPTY_GROUP: "it has members; stop them first",
    Error.TOPIC_ALREADY_EXISTS: "it exists already",
    Error.UNKNOWN_TOPIC_OR_PARTITION: "there is no such topic",
}


class ClientError(KbrokerError):
    is_retriable = False


class DisconnectedError(ClientError):
    is_retriable = True


class ConnectionFailedError(DisconnectedError):
    pass


class HandshakeClosedError(DisconnectedError):
    """The broker hung up at the first request: it is stopping, or it requires a SASL login."""


class OutdatedPreviewError(ClientError):
    """A change was refused, because what its preview showed is no longer true."""

    def __str__(self) -> str:
        return f"{self.args[0]}, so nothing was done; preview it again"


class BrokerError(ClientError):
    def __init__(self, code: int, doing: str, message: str | None = None) -> None:
        name = next((each.name for each in Error if each == code), f"error {code}")
        cause = _EXPLANATIONS.get(code) or (message and message.rstrip(".")) or "the broker refuses"
        super().__init__(f"cannot {doing}: {cause} ({name})")
        self.code = code
        self._arguments = code, doing, message
        self.is_retriable = code in _RETRIABLE

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments


def check(code: int, doing: str, message: str | None = None) -> None:
    if code:
        raise BrokerError(code, doing, message)


def check_at_leader(code: int, doing: str, message: str | None = None) -> None:
    """Also retries UNKNOWN_TOPIC_OR_PARTITION, since a leader may learn of a partition after its
    clients do. If the topic is really gone, the next attempt's metadata says so."""
    if code:
        error = BrokerError(code, doing, message)
        error.is_retriable |= code == Error.UNKNOWN_TOPIC_OR_PARTITION
        raise error

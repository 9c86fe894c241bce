"""Confluent's errors for a store that fails, and which failure is which."""

from kbroker.extensions.registry.errors import RegistryError
from kbroker.protocol.errors import Error
from kbroker.rpc.errors import BrokerError, ClientError, check_at_leader

STORE_ERROR, TIMED_OUT, FORWARDING_FAILED, UNKNOWN_LEADER = range(50001, 50005)
TOO_LARGE = 42209
OUTCOME_UNKNOWN = "the change may or may not have been made"

_CODES: dict[int, int] = {
    Error.REQUEST_TIMED_OUT: TIMED_OUT,
    Error.FENCED_LEADER_EPOCH: UNKNOWN_LEADER,
    Error.LEADER_NOT_AVAILABLE: UNKNOWN_LEADER,
    Error.NOT_LEADER_OR_FOLLOWER: UNKNOWN_LEADER,
    Error.OFFSET_NOT_AVAILABLE: UNKNOWN_LEADER,
    Error.UNKNOWN_LEADER_EPOCH: UNKNOWN_LEADER,
}


def check_leader(code: int, doing: str, message: str | None) -> None:
    """The topic's leader may learn of it after this node does, or of its deletion before."""
    is_unknown = code == Error.UNKNOWN_TOPIC_ID
    check_at_leader(Error.NOT_LEADER_OR_FOLLOWER if is_unknown else code, doing, message)


def store_error(cause: ClientError, *, is_in_doubt: bool = False) -> RegistryError:
    if isinstance(cause, BrokerError):
        code = _CODES.get(cause.code, STORE_ERROR)
    else:
        code = FORWARDING_FAILED if cause.is_retriable else STORE_ERROR
    return RegistryError(code, f"{cause}; {OUTCOME_UNKNOWN}" if is_in_doubt else str(cause))

"""The isolation level of a read."""

from kbroker.protocol.errors import ApiError, Error

_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1


def reads_committed(level: int) -> bool:
    if not _READ_UNCOMMITTED <= level <= _READ_COMMITTED:
        raise ApiError(Error.INVALID_REQUEST)
    return level == _READ_COMMITTED

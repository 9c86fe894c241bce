"""Share sessions (KIP-932): the partitions that each member fetches from this broker."""

from collections.abc import Callable, Iterable

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.network.server import ClientConnection
from kbroker.protocol.errors import ApiError, Error

OPENING, CLOSING = 0, -1
MAX_PARTITIONS = 1_000_000  # In all sessions together.
_LAST_EPOCH = 2**31 - 1


class ShareSession:
    def __init__(
        self,
        group_id: str,
        member_id: str,
        peer: ClientConnection,
        end: Callable[["ShareSession"], None],
    ) -> None:
        self.group_id = group_id
        self.member_id = member_id
        self.peer = peer
        self.epoch = 1
        self.partitions: dict[PartitionId, None] = {}
        self.is_closed = False
        self.watchers: dict[Callable[[], None], None] = {}
        self.on_disconnect = lambda: end(self)


class ShareSessionCache:
    def __init__(self, max_count: int, on_end: Callable[[ShareSession], None]) -> None:
        """`on_end` is not called when a member replaces its session with a new one."""
        self.by_group: dict[str, dict[str, ShareSession]] = {}
        self._capacity = max_count
        self._partition_capacity = MAX_PARTITIONS
        self._on_end = on_end

    def open(self, group_id: str, member_id: str, peer: ClientConnection) -> ShareSession:
        if old := self.by_group.get(group_id, {}).get(member_id):
            self._remove(old)
        if self._capacity <= 0:
            message = "The broker has group.share.max.share.sessions sessions."
            raise ApiError(Error.SHARE_SESSION_LIMIT_REACHED, message)
        self._capacity -= 1
        session = ShareSession(group_id, member_id, peer, self.end)
        self.by_group.setdefault(group_id, {})[member_id] = session
        peer.on_close[session.on_disconnect] = None
        return session

    def resume(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        if epoch == OPENING:
            raise ApiError(Error.INVALID_SHARE_SESSION_EPOCH, "Only a fetch opens a session.")
        if (session := self.by_group.get(group_id, {}).get(member_id)) is None:
            raise ApiError(Error.SHARE_SESSION_NOT_FOUND, "The member has no session here.")
        if epoch != CLOSING:
            if epoch != session.epoch:
                message = f"The session's next epoch is {session.epoch}."
                raise ApiError(Error.INVALID_SHARE_SESSION_EPOCH, message)
            session.epoch = session.epoch % _LAST_EPOCH + 1
        return session

    def update(
        self, session: ShareSession, added: Iterable[PartitionId], forgotten: Iterable[PartitionId]
    ) -> None:
        before = len(session.partitions)
        session.partitions |= dict.fromkeys(added)
        for key in forgotten:
            session.partitions.pop(key, None)
        self._partition_capacity -= len(session.partitions) - before
        if self._partition_capacity < 0:
            self.end(session)
            message = f"The sessions would have over {MAX_PARTITIONS} partitions."
            raise ApiError(Error.SHARE_SESSION_LIMIT_REACHED, message)

    def end(self, session: ShareSession) -> None:
        if not session.is_closed:
            self._remove(session)
            self._on_end(session)

    def _remove(self, session: ShareSession) -> None:
        session.is_closed = True
        session.peer.on_close.pop(session.on_disconnect, None)
        self._capacity += 1
        self._partition_capacity += len(session.partitions)
        del self.by_group[session.group_id][session.member_id]
        if not self.by_group[session.group_id]:
            del self.by_group[session.group_id]
        for watcher in tuple(session.watchers):
            watcher()

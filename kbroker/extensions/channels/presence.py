"""Keeps the members that the channels topic records for this node equal to its subscribers."""

import asyncio
from itertools import islice

from kbroker.controller.image import MetadataImage
from kbroker.extensions.channels.events import Joined, Left
from kbroker.extensions.channels.reader import ChannelReader
from kbroker.extensions.channels.state import ChannelState, MemberLeft, Notice
from kbroker.extensions.channels.writer import ChannelWriter
from kbroker.rpc.errors import ClientError

MAX_EVENTS_AT_ONCE = 500
_RETRY_S = 0.5


class Presence:
    def __init__(
        self, node_id: int, image: MetadataImage, reader: ChannelReader, writer: ChannelWriter
    ) -> None:
        self._image, self._reader, self._writer = image, reader, writer
        self._node = node_id
        self._local_members: dict[tuple[str, str], Joined] = {}
        self._unverified: dict[tuple[str, str], None] = {}  # A set would have no fixed order.
        self._reviewed: ChannelState | None = None
        self._woken = asyncio.Event()

    async def join(self, member: Joined) -> None:
        """The caller must call `leave` later, even if this raises."""
        self._local_members[member[:2]] = member
        await self._writer.write(member)

    def leave(self, channel: str, client: str) -> None:
        if self._local_members.pop((channel, client), None):
            self._verify_later((channel, client))

    def review(self) -> None:
        if self._reader.state is not self._reviewed:
            self._woken.set()

    def on_notices(self, notices: list[Notice]) -> None:
        """A join may be stored after it timed out, and the leader may take this node for dead."""
        for each in notices:
            if (
                isinstance(each, Joined)
                and each.node == self._node
                and each[:2] not in self._local_members
            ):
                self._verify_later(each[:2])
            elif isinstance(each, MemberLeft) and each.member[:2] in self._local_members:
                self._verify_later(each.member[:2])

    async def flush(self) -> None:
        """Presence has no output to flush."""

    def on_reset(self) -> None:
        self._reviewed = None

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if (state := self._reader.state) and state is not self._reviewed:
                self._unverified |= dict.fromkeys(self._local_members)
                self._unverified |= dict.fromkeys(state.members_on.get(self._node, ()))
                self._reviewed = state
            while self._unverified and (state := self._reader.state):
                keys = list(islice(self._unverified, MAX_EVENTS_AT_ONCE))
                for key in keys:
                    del self._unverified[key]
                if not await self._correct(state, keys):
                    self._unverified |= dict.fromkeys(keys)
                    await asyncio.sleep(_RETRY_S)

    def _verify_later(self, key: tuple[str, str]) -> None:
        self._unverified[key] = None
        self._woken.set()

    async def _correct(self, state: ChannelState, keys: list[tuple[str, str]]) -> bool:
        wrong = [key for key in keys if (key in self._local_members) != bool(state.member(*key))]
        if self._node not in self._image.live:  # The leader would undo each join.
            return False
        try:
            if wrong:
                await self._writer.write(
                    *(self._local_members.get(key) or Left(*key) for key in wrong)
                )
        except ClientError:
            return False
        return True

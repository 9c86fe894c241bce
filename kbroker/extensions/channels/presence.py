"""Keeps the log's word on who is subscribed through this node true."""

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
        self._here: dict[tuple[str, str], Joined] = {}
        self._doubtful: set[tuple[str, str]] = set()
        self._reviewed: ChannelState | None = None
        self._woken = asyncio.Event()

    async def join(self, member: Joined) -> None:
        """Follow with `leave`, whatever comes of it."""
        self._here[member[:2]] = member
        await self._writer.write(member)

    def leave(self, channel: str, client: str) -> None:
        if self._here.pop((channel, client), None):
            self._doubt((channel, client))

    def review(self) -> None:
        if self._reader.ledger is not self._reviewed:
            self._woken.set()

    def hear(self, notices: list[Notice]) -> None:
        """A join may be stored after it is given up, and a leader may take this node for dead."""
        for each in notices:
            if isinstance(each, Joined) and each.node == self._node and each[:2] not in self._here:
                self._doubt(each[:2])
            elif isinstance(each, MemberLeft) and each.member[:2] in self._here:
                self._doubt(each.member[:2])

    async def flush(self) -> None:
        """It sends nothing."""

    def dismiss(self) -> None:
        self._reviewed = None

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if (ledger := self._reader.ledger) and ledger is not self._reviewed:
                self._doubtful.update(self._here, ledger.members_on.get(self._node, ()))
                self._reviewed = ledger
            while self._doubtful and (ledger := self._reader.ledger):
                keys = list(islice(self._doubtful, MAX_EVENTS_AT_ONCE))
                self._doubtful.difference_update(keys)
                if not await self._correct(ledger, keys):
                    self._doubtful.update(keys)
                    await asyncio.sleep(_RETRY_S)

    def _doubt(self, key: tuple[str, str]) -> None:
        self._doubtful.add(key)
        self._woken.set()

    async def _correct(self, ledger: ChannelState, keys: list[tuple[str, str]]) -> bool:
        wrong = [key for key in keys if (key in self._here) != bool(ledger.member(*key))]
        if self._node not in self._image.live:  # The leader would undo each join.
            return False
        try:
            if wrong:
                await self._writer.write(*(self._here.get(key) or Left(*key) for key in wrong))
        except ClientError:
            return False
        return True

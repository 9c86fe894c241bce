"""The messages that subscribers get, framed for Server-Sent Events or WebSocket."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from kbroker.extensions.channels.events import Joined
from kbroker.extensions.channels.state import ChannelPosition, MemberLeft, Notice, Publication
from kbroker.views import exact_json


class ChannelMessage(NamedTuple):
    event: str
    text: str  # JSON on one line.
    position: ChannelPosition | None = None  # The subscriber's position after this message.


class Framing(NamedTuple):
    frame: Callable[[ChannelMessage], bytes]
    heartbeat: bytes


def message(
    event: str, channel: str | None, at: ChannelPosition | None = None, **more: object
) -> ChannelMessage:
    fields = {"event": event} | ({"channel": channel} if channel else {})
    text = exact_json.dumps(fields | (at._asdict() if at else {}) | more)
    return ChannelMessage(event, text, at)


def of_notice(notice: Notice) -> ChannelMessage:
    if isinstance(notice, Publication):
        place = f'"channel": {json.dumps(notice.channel)}, "epoch": "{notice.position.epoch}"'
        text = f'{{"event": "publication", {place}, {publication_fields(notice)}}}'
        return ChannelMessage("publication", text, notice.position)
    if isinstance(notice, Joined):
        return message("join", notice.channel, None, **member_fields(notice))
    if isinstance(notice, MemberLeft):
        return message("leave", notice.channel, None, **member_fields(notice.member))
    return reset(notice.channel, notice.position)


def reset(channel: str, position: ChannelPosition) -> ChannelMessage:
    return message("reset", channel, position, reason="the history no longer reaches back")


def publication_fields(publication: Publication) -> str:
    """The data is JSON already, and goes out as it came."""
    time_ms, tag, user, data = publication.entry
    fields = f'"offset": {publication.position.offset}, "time_ms": {time_ms}'
    for name, text in ("tag", tag), ("user", user):
        if text:
            fields += f', "{name}": {json.dumps(text)}'
    return f'{fields}, "data": {data}'


def member_fields(member: Joined) -> dict[str, Any]:
    return {"client": member.client, "user": member.user, "info": member.info}


def parse_position(text: str) -> ChannelPosition:
    epoch, _, offset = text.rpartition(":")
    if not (offset.isascii() and offset.isdigit() and len(offset) < 19 and len(epoch) < 100):
        raise ValueError("give EPOCH:OFFSET, or an offset")
    return ChannelPosition(int(offset), epoch)


def _event(outgoing: ChannelMessage) -> bytes:
    at = outgoing.position
    identity = f"id: {at.epoch}:{at.offset}\n" if at else ""
    return f"event: {outgoing.event}\n{identity}data: {outgoing.text}\n\n".encode()


def _chunk(content: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(content), content)


def _text_frame(outgoing: ChannelMessage) -> bytes:
    """A server's frames are not masked, so one serves every subscriber."""
    size = len(content := outgoing.text.encode())
    if size < 126:
        return b"\x81%c%b" % (size, content)
    length = b"\x7e" + size.to_bytes(2) if size < 2**16 else b"\x7f" + size.to_bytes(8)
    return b"\x81" + length + content


EVENTS = Framing(_event, b":\n\n")  # For HTTP/1.0, which some proxies speak.
CHUNKED_EVENTS = Framing(lambda outgoing: _chunk(_event(outgoing)), _chunk(EVENTS.heartbeat))
WEBSOCKET = Framing(_text_frame, b"\x89\0")

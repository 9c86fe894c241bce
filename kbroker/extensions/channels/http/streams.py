"""The routes that push: Server-Sent Events for one channel, and WebSocket for many."""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import HttpVersion11, WSMsgType, web

from kbroker.config.value_types import split_list
from kbroker.errors import KbrokerError
from kbroker.extensions.channels import events
from kbroker.extensions.channels.http import messages
from kbroker.extensions.channels.http.messages import message, parse_position
from kbroker.extensions.channels.http.request_context import (
    PUBLICATION_FIELDS,
    ChannelRequestContext,
    valid,
)
from kbroker.extensions.channels.http.subscriber import Subscriber
from kbroker.extensions.http.errors import HttpError, status_of
from kbroker.extensions.http.request_context import fields_of, flag
from kbroker.rpc.errors import ClientError
from kbroker.security.acls import Operation

_MAX_COMMAND_BYTES = 2 * events.MAX_DATA_BYTES
_EVENT_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
_COMMANDS: dict[str, dict[str, type]] = {
    "subscribe": {"since": str, "tag": str, "presence": bool},
    "unsubscribe": {},
    "publish": PUBLICATION_FIELDS,
}


async def server_sent_events(context: ChannelRequestContext) -> web.StreamResponse:
    request, channel = context.request, context.channel(Operation.READ)
    since, tags = context.parameter("since", parse_position), context.parameter("tag", split_list)
    is_present = context.parameter("presence", flag) is not False
    if last := request.headers.get("Last-Event-ID"):  # It is newer than the URL's `since`.
        since = valid("Last-Event-ID", parse_position, last)
    response = web.StreamResponse(headers=_EVENT_HEADERS)
    response.force_close()
    framing = messages.CHUNKED_EVENTS if request.version >= HttpVersion11 else messages.EVENTS
    with suppress(ConnectionError), Subscriber(context, framing) as subscriber:
        try:
            position = await subscriber.prepare(channel, tags or (), is_present)
            await response.prepare(request)
            await response.write(b"retry: 1000\n\n")
            context.broadcaster.subscribers.add(subscriber)
            await subscriber.catch_up(channel, since or position)
            await asyncio.Future()  # Until the peer leaves.
        except ClientError as error:
            await response.prepare(request)  # A browser gives up for good at any other status.
            subscriber.send(message("error", channel, status=status_of(error), error=str(error)))
    return response


async def websocket(context: ChannelRequestContext) -> web.StreamResponse:
    socket = web.WebSocketResponse(compress=False, max_msg_size=_MAX_COMMAND_BYTES)
    if not socket.can_prepare(context.request):
        raise HttpError(400, "this route takes a WebSocket")
    with suppress(ConnectionError):
        await socket.prepare(context.request)
        with Subscriber(context, messages.WEBSOCKET) as subscriber:
            context.broadcaster.subscribers.add(subscriber)
            async for received in socket:
                if received.type is not WSMsgType.ERROR:
                    await _answer(context, subscriber, received.data)
                    await asyncio.sleep(0)  # The peer may have sent thousands of commands.
    return socket


async def _answer(
    context: ChannelRequestContext, subscriber: Subscriber, text: str | bytes
) -> None:
    echo, channel = dict[str, Any](), None
    try:
        command = valid("the command", _parsed, text)
        if type(command.get("id")) is int:
            echo["id"] = command["id"]
        if not isinstance(op := command.get("op"), str) or op not in _COMMANDS:
            raise HttpError(400, f"op must be one of {', '.join(_COMMANDS)}")
        fields = fields_of(command, "the command", id=object, op=str, channel=str, **_COMMANDS[op])
        channel = valid("channel", events.channel_name, fields.get("channel", ""))
        if op == "subscribe":
            since = valid("since", parse_position, fields["since"]) if "since" in fields else None
            tags = split_list(fields.get("tag", ""))
            position = await subscriber.prepare(channel, tags, fields.get("presence", True))
            await subscriber.catch_up(channel, since or position, **echo)
        elif op == "unsubscribe":
            subscriber.unsubscribe(channel)
            subscriber.send(message("unsubscribed", channel, None, **echo))
        else:
            context.principal.require(Operation.WRITE, channel)
            subscriber.send(
                message("published", channel, await context.publish(channel, fields), **echo)
            )
    except KbrokerError as error:
        fields = {"status": status_of(error), "error": str(error), **echo}
        subscriber.send(message("error", channel, None, **fields))


def _parsed(text: str | bytes) -> dict[str, Any]:
    content = events.parse(text, events.MAX_DEPTH + 1) if isinstance(text, str) else None
    if not isinstance(content, dict):
        raise ValueError("it must be a JSON object, sent as text")
    return content

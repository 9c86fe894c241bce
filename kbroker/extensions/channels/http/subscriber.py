"""One streaming connection and its subscriptions."""

import secrets
import socket
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Self

from kbroker.extensions.channels import history
from kbroker.extensions.channels.events import Joined
from kbroker.extensions.channels.http import messages
from kbroker.extensions.channels.http.broadcaster import SubscriberTransport, SubscriberView
from kbroker.extensions.channels.http.messages import Framing
from kbroker.extensions.channels.http.request_context import ChannelRequestContext
from kbroker.extensions.channels.manager import ChannelService
from kbroker.extensions.channels.state import ChannelPosition, ChannelState
from kbroker.extensions.channels.writer import ChannelsUnavailableError
from kbroker.extensions.http.connections import abort
from kbroker.extensions.http.errors import HttpError
from kbroker.security.acls import Operation
from kbroker.system.clock import Timer

MAX_SUBSCRIPTIONS = 256
MAX_TAGS = 32
_RECOVERY_STEP, _RECOVERY_STEP_BYTES = 100, 32 * 1024
_DEAD_PEER_MS = 30_000


class _Subscription(NamedTuple):
    service: ChannelService
    view: SubscriberView


class Subscriber:
    def __init__(self, context: ChannelRequestContext, framing: Framing) -> None:
        if (transport := context.request.transport) is None:
            raise ConnectionResetError
        self.client = secrets.token_hex(8)
        self._context, self._broadcaster = context, context.broadcaster
        self._connection = SubscriberTransport(transport, framing)
        self._subscriptions: dict[str, _Subscription] = {}
        self._expiry: Timer | None = None
        with suppress(AttributeError, OSError):  # Elsewhere than on Linux, TCP takes minutes.
            peer = transport.get_extra_info("socket")
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAD_PEER_MS)

    def __enter__(self) -> Self:
        scheduler, claims = self._context.scheduler, self._context.principal.claims
        self._broadcaster.connections.add(self._connection)
        if claims:
            left_ms = claims.exp * 1000 - scheduler.clock.now_ms()
            self._expiry = scheduler.call_later(left_ms, partial(abort, self._connection.transport))
        return self

    def __exit__(self, *_: object) -> None:
        self._broadcaster.subscribers.discard(self)
        for channel in list(self._subscriptions):
            self.unsubscribe(channel)
        self._broadcaster.remove(self._connection)
        if self._expiry:
            self._expiry.cancel()

    def send(self, outgoing: messages.ChannelMessage) -> None:
        self._broadcaster.send(self._connection, outgoing)

    async def prepare(
        self, channel: str, tags: tuple[str, ...], is_present: bool
    ) -> ChannelPosition:
        """The first half of subscribing, which sends nothing. Returns the channel's position."""
        principal, node_id = self._context.principal, self._context.config.node_id
        principal.require(Operation.READ, channel)
        if channel in self._subscriptions:
            raise HttpError(409, "this connection is subscribed to that channel already")
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS or len(tags) > MAX_TAGS:
            limits = f"{MAX_SUBSCRIPTIONS} channels, each with {MAX_TAGS} tags"
            raise HttpError(400, f"a connection may have {limits}")
        service = await self._context.channels.open()
        view = SubscriberView(self._connection.framing, frozenset(tags), is_present)
        self._subscriptions[channel] = _Subscription(service, view)
        try:
            if is_present:
                info = principal.claims.info if principal.claims else {}
                member = Joined(channel, self.client, node_id, principal.user, info)
                await service.presence.join(member)
            reader = service.reader
            is_current = is_present and not reader.must_record_divergence
            state = (is_current and reader.state) or await reader.current()
        except BaseException:
            self.unsubscribe(channel)
            raise
        return state.position_of(state.channel(channel))

    async def catch_up(self, channel: str, since: ChannelPosition, **echo: object) -> None:
        """Sends what follows `since`, as fast as the peer reads, and then goes on live."""
        view, is_recovered = self._subscriptions[channel].view, True
        while True:
            self.check_acls()
            page = history.read(
                self._state_for(channel),
                channel,
                since,
                self._context.scheduler.clock.now_ms(),
                limit=_RECOVERY_STEP,
                max_bytes=_RECOVERY_STEP_BYTES,
            )
            if page.is_lost:
                self.send(messages.reset(channel, page.position))
                is_recovered = False
                break
            missed = filter(view.shows, page.publications)
            self._broadcaster.send(self._connection, *map(messages.of_notice, missed))
            if not page.publications or (since := page.publications[-1].position) == page.position:
                break
            await self._context.request.writer.drain()
        fields = {"recovered": is_recovered, "client": self.client, **echo}
        self.send(messages.message("subscribed", channel, page.position, **fields))
        self._broadcaster.attach(self._connection, channel, view)

    def unsubscribe(self, channel: str) -> None:
        if subscription := self._subscriptions.pop(channel, None):
            self._broadcaster.detach(self._connection, channel, subscription.view)
            subscription.service.presence.leave(channel, self.client)

    def check_acls(self) -> None:
        """Disconnects a subscriber that may no longer read. It gets the error on reconnecting."""
        if not all(
            self._context.principal.may(Operation.READ, each) for each in self._subscriptions
        ):
            abort(self._connection.transport)

    def send_heartbeat(self) -> None:
        """A subscriber with a tag filter also gets its position, which would otherwise expire."""
        broadcaster, connection = self._broadcaster, self._connection
        broadcaster.send_later(connection, connection.framing.heartbeat)
        for channel, (service, view) in self._subscriptions.items():
            is_live = view.tags and connection in broadcaster.views.get(channel, {}).get(view, ())
            if is_live and (state := service.reader.state):
                at = state.position_of(state.channel(channel))
                broadcaster.send_later(
                    connection, view.framing.frame(messages.message("position", channel, at))
                )

    def _state_for(self, channel: str) -> ChannelState:
        reader = self._subscriptions[channel].service.reader
        if (state := reader.state) is None:
            self.unsubscribe(channel)
            raise ChannelsUnavailableError("channels are being loaded; try again")
        reader.deliver_notices(state)
        return state

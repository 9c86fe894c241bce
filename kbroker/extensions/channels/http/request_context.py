"""One request to a channel's route."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote

from kbroker.config.broker import BrokerConfig
from kbroker.config.value_types import trim
from kbroker.extensions.channels import events
from kbroker.extensions.channels.http.broadcaster import Broadcaster
from kbroker.extensions.channels.http.principal import ChannelPrincipal
from kbroker.extensions.channels.manager import ChannelManager
from kbroker.extensions.channels.state import ChannelPosition, ChannelState
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestInputs
from kbroker.security.acls import Operation
from kbroker.system.scheduler import Scheduler
from kbroker.views import exact_json

T = TypeVar("T")

PUBLICATION_FIELDS: dict[str, type] = {"data": object, "tag": str, "idempotency_key": str}


@dataclass
class ChannelRequestContext(RequestInputs):
    principal: ChannelPrincipal
    config: BrokerConfig
    scheduler: Scheduler
    channels: ChannelManager
    broadcaster: Broadcaster

    def parse_body(self, content: bytes) -> object:
        return exact_json.loads(content)

    def channel(self, operation: Operation) -> str:
        if "%" in self.request.match_info["channel"]:  # aiohttp leaves bad escapes as they are.
            valid("the path", partial(unquote, errors="strict"), self.request.rel_url.raw_path)
        name = valid("the channel's name", events.channel_name, self.request.match_info["channel"])
        self.principal.require(operation, name)
        return name

    async def state(self) -> ChannelState:
        return await (await self.channels.open()).reader.current()

    async def write(self, event: events.Event) -> ChannelPosition | None:
        return await (await self.channels.open()).writer.write(event)

    async def publish(self, channel: str, fields: dict[str, Any]) -> ChannelPosition:
        if "data" not in fields:
            raise HttpError(400, 'a publication needs "data"')
        position = await self.write(
            events.Published(
                channel,
                valid("data", _as_data, fields["data"]),
                valid("tag", _as_tag, fields.get("tag", "")),
                self.principal.user,
                valid("idempotency_key", events.label, fields.get("idempotency_key", "")),
            )
        )
        assert position
        return position


def valid(name: str, check: Callable[[Any], T], value: object) -> T:
    try:
        return check(value)
    except (ValueError, RecursionError) as error:
        raise HttpError(400, f"{name}: {error}") from None


def _as_tag(text: str) -> str:
    if "," in text or text != trim(text):
        raise ValueError("no filter could name one with a comma, or with a space at an end")
    return events.label(text)


def _as_data(content: object) -> str:
    try:
        text = exact_json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        return events.one_line_json(text)
    except UnicodeEncodeError:  # Half a surrogate pair, as JavaScript's strings can have.
        return events.one_line_json(exact_json.dumps(content))

"""One request of an authenticated user, and the validation of its inputs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from kbroker.controller.image import MetadataImage
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.record_schemas import CatalogFactory
from kbroker.extensions.http.user_clients import UserClient
from kbroker.security.authorizer import Authorizer
from kbroker.system.clock import Clock
from kbroker.system.threads import Threads
from kbroker.views import exact_json

T = TypeVar("T")

_BODY_TIMEOUT_S = 30
_MAX_TEXT_BYTES = 2**15 - 1
_LONG_FIELDS = "offset", "ms", "first_offset", "started_ms", "producer_id", "produce", "fetch"
_KINDS = {
    str: "a string",
    int: "a whole number",
    list: "a list",
    dict: "an object",
    bool: "true or false",
}


@dataclass
class RequestInputs:
    request: web.Request

    def named(self, part: str) -> str:
        return checked(self.request.match_info[part], str, f"the {part}'s name")

    def parameter(self, name: str, parse: Callable[[str], T]) -> T | None:
        """Parses a query parameter. An empty value counts as absent."""
        try:
            return parse(given) if (given := self.request.query.get(name)) else None
        except ValueError as error:
            raise HttpError(400, f"{name}: {error}") from None

    def parse_body(self, content: bytes) -> object:
        return exact_json.loads(content, exact_json.float_if_exact)

    async def body(self, **kinds: type) -> dict[str, Any]:
        """Reads a JSON object that has no other fields than these."""
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                content = self.parse_body(await self.request.read())
        except TimeoutError:
            raise HttpError(408, f"the body did not arrive within {_BODY_TIMEOUT_S} s") from None
        except (ValueError, RecursionError, web.RequestPayloadError) as error:
            raise HttpError(400, f"the body is not JSON: {error}") from None
        return fields_of(content, "the body", **kinds)


@dataclass
class RequestContext(RequestInputs):
    authorizer: Authorizer
    cluster: UserClient
    node_id: int
    image: MetadataImage
    clock: Clock
    threads: Threads
    new_catalog: CatalogFactory


def fields_of(content: object, title: str, /, **kinds: type) -> dict[str, Any]:
    """A field whose kind is `object` may hold anything."""
    fields = checked(content, dict, title)
    for name, value in fields.items():
        if name not in kinds:
            raise HttpError(400, f"{title} has {name[:40]!r}; it takes {', '.join(kinds)}")
        if kinds[name] is not object:
            checked(value, kinds[name], name)
    return fields


def checked(value: Any, kind: type[T], name: str) -> T:
    """Checks the value's type, and that the Kafka protocol can carry the value."""
    if type(value) is not kind:
        raise HttpError(400, f"{name} must be {_KINDS[kind]}")
    if isinstance(value, str):
        encoded = value.encode(errors="replace")
        if len(encoded) > _MAX_TEXT_BYTES or encoded.decode() != value:
            raise HttpError(400, f"{name} is too long, or not Unicode")
    if isinstance(value, int) and not 0 <= value < (2**63 if name in _LONG_FIELDS else 2**31):
        raise HttpError(400, f"{name} is out of range")
    return value


def number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and lowest <= int(text[:30]) <= highest):
            raise ValueError(f"give a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError("give true or false")
    return text == "true"

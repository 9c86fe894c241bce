"""The channels' request-and-response routes. `streams` has those that push."""

import json
from itertools import chain, islice

from aiohttp import web

from kbroker.extensions.channels import history
from kbroker.extensions.channels.events import UNLIMITED, Cleared, LimitsChanged
from kbroker.extensions.channels.http import messages, tokens
from kbroker.extensions.channels.http.request_context import (
    PUBLICATION_FIELDS,
    ChannelRequestContext,
    valid,
)
from kbroker.extensions.channels.settings import TOKEN_SECRET
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.json_text import JsonText
from kbroker.extensions.http.request_context import flag, number
from kbroker.security.acls import Operation
from kbroker.system.scheduler import Pacer
from kbroker.views import exact_json

MAX_LIMIT = 10_000
_PAGE_BYTES = 4 * 1024 * 1024
_LISTED = 100
_TOKEN_LIFETIME_S = 600


async def publish(context: ChannelRequestContext) -> object:
    channel = context.channel(Operation.WRITE)
    return (await context.publish(channel, await context.body(**PUBLICATION_FIELDS)))._asdict()


async def read_history(context: ChannelRequestContext) -> web.Response:
    channel = context.channel(Operation.READ)
    since = context.parameter("since", messages.parse_position)
    limit = context.parameter("limit", number(0, MAX_LIMIT))
    reverse = context.parameter("reverse", flag)
    page = history.read(
        await context.state(),
        channel,
        since,
        context.scheduler.clock.now_ms(),
        limit=MAX_LIMIT if limit is None else limit,
        max_bytes=_PAGE_BYTES,
        reverse=bool(reverse),
    )
    listed = ", ".join(f"{{{messages.publication_fields(each)}}}" for each in page.publications)
    rest = json.dumps(page.position._asdict() | {"lost": page.is_lost})
    return web.json_response(text=f'{{"publications": [{listed}], {rest[1:]}')


async def clear_history(context: ChannelRequestContext) -> object:
    await context.write(Cleared(channel := context.channel(Operation.DELETE)))
    return {"deleted": channel}


async def limit_history(context: ChannelRequestContext) -> object:
    channel, body = context.channel(Operation.ALTER), await context.body(size=int, ms=int)
    size, age_ms = (min(body.get(each, UNLIMITED), UNLIMITED) for each in ("size", "ms"))
    await context.write(LimitsChanged(channel, size, age_ms))
    state = await context.state()
    return dict(zip(("size", "ms"), state.limits_of(state.channel(channel)), strict=True))


async def presence(context: ChannelRequestContext) -> object:
    channel = context.channel(Operation.READ)
    limit = context.parameter("limit", number(0, MAX_LIMIT))
    members = (await context.state()).members.get(channel, {}).values()
    listed = islice(members, 1000 if limit is None else limit)
    count = len(members)
    texts, pacer = list[JsonText](), Pacer()
    for member in list(listed):
        texts.append(JsonText(exact_json.dumps(messages.member_fields(member))))
        await pacer.breathe()
    return {"members": texts, "count": count}


async def list_channels(context: ChannelRequestContext) -> object:
    prefix = context.parameter("prefix", str)
    limit = context.parameter("limit", number(1, MAX_LIMIT))
    if (service := context.channels.service) is None:
        return {"channels": []}
    state, now_ms = await service.reader.current(), context.scheduler.clock.now_ms()
    found, pacer = dict[str, object](), Pacer()
    for name in chain(
        list(state.with_history)[::-1], list(state.members), list(state.without_history)[::-1]
    ):
        if name.startswith(prefix or "") and context.principal.may(Operation.DESCRIBE, name):
            kept = state.history_of(channel := state.channel(name), now_ms)
            found[name] = state.position_of(channel)._asdict() | {
                "channel": name,
                "history": len(kept),
                "members": len(state.members.get(name, ())),
                "last_ms": kept[-1][0] if kept else None,
            }
            if len(found) == (limit or _LISTED):
                break
        await pacer.breathe()
    return {"channels": list(found.values())}


async def issue_token(context: ChannelRequestContext) -> object:
    authorizer = context.principal.authorizer
    if not (secret := context.config[TOKEN_SECRET]):
        raise HttpError(400, "to issue tokens, set channels.token.secret")
    body = await context.body(user=str, subscribe=list, publish=list, info=dict, ttl_s=int)
    if not 0 < (lifetime_s := body.get("ttl_s", _TOKEN_LIFETIME_S)) <= tokens.MAX_LIFETIME_S:
        raise HttpError(400, f"ttl_s must be from 1 to {tokens.MAX_LIFETIME_S}")
    payload = body | {
        "sub": body.get("user", ""),
        "issuer": authorizer.user,
        "issuer_host": authorizer.host,
    }
    payload["exp"] = -(-context.scheduler.clock.now_ms() // 1000) + lifetime_s
    claims = valid("the token", tokens.parse_claims, payload)
    token = tokens.sign(claims, secret)
    for name in *claims.subscribe, *claims.publish:
        context.principal.require(Operation.ALTER, name)  # A token can give its holder any name.
    return {"token": token, "expires_ms": claims.exp * 1000}

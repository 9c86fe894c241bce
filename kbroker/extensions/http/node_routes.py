"""The routes that concern this node alone: probes, events and the console's files."""

import json
from contextlib import suppress
from functools import cache
from importlib.resources import files

from aiohttp import web

from kbroker.api.call import Services
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext
from kbroker.security.acls import Operation, Resource

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def alive(_: Services) -> object:
    return {"status": "ok"}


def ready(services: Services) -> object:
    if not (services.replicas.is_registered and services.config.node_id in services.image.live):
        raise HttpError(503, "the cluster does not count this node as up")
    return {"status": "ok"}


async def events(context: RequestContext) -> web.StreamResponse:
    context.authorizer.require(
        Operation.ALTER, Resource.CLUSTER
    )  # They tell of all users and topics.
    kinds = context.parameter("kinds", lambda text: text.split(",")) or []
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    with context.services.bus.subscribe(kinds) as subscription, suppress(ConnectionError):
        await response.prepare(context.request)
        async for event in subscription:
            if not context.authorizer.may(Operation.ALTER, Resource.CLUSTER):
                break
            await response.write(json.dumps(event).encode() + b"\n")
    return response


async def console(context: RequestContext) -> web.Response:
    name = context.request.match_info.get("file", "index.html")
    if name not in _console_files():
        raise HttpError(404, "the console has no such file")
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=_console_files()[name], content_type=kind, charset="utf-8")


@cache
def _console_files() -> dict[str, bytes]:
    found = (files("kbroker.extensions.http") / "console").iterdir()
    return {
        each.name: each.read_bytes() for each in found if each.name.rpartition(".")[2] in _TYPES
    }

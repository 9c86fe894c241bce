"""The routes that concern this node alone: probes, events and the console's files."""

import json
from contextlib import suppress
from functools import cache
from importlib.resources import files

from aiohttp import web

from kbroker.controller.image import MetadataImage
from kbroker.extensions.http.authentication import HttpAuthenticator
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.origins import OriginPolicy
from kbroker.extensions.http.request_context import RequestContext
from kbroker.observe.event_bus import EventBus
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.acls import Operation, Resource

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


async def alive(_: web.Request) -> web.Response:
    """Like `ready`, this probe needs no login and reveals nothing."""
    return web.json_response({"status": "ok"})


async def ready(
    node_id: int, image: MetadataImage, replicas: ReplicaManager, request: web.Request
) -> web.Response:
    if not (replicas.is_registered and node_id in image.live):
        raise HttpError(503, "the cluster does not count this node as up")
    return await alive(request)


async def events(bus: EventBus, context: RequestContext) -> web.StreamResponse:
    """Events concern all users and topics, so they take ALTER on the cluster."""
    context.authorizer.require(Operation.ALTER, Resource.CLUSTER)
    kinds = context.parameter("kinds", lambda text: text.split(",")) or []
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    with bus.subscribe(kinds) as subscription, suppress(ConnectionError):
        await response.prepare(context.request)
        async for event in subscription:
            if not context.authorizer.may(Operation.ALTER, Resource.CLUSTER):
                break
            await response.write(json.dumps(event).encode() + b"\n")
    return response


async def console(
    origins: OriginPolicy, authenticator: HttpAuthenticator, request: web.Request
) -> web.Response:
    """A browser asks for a password by itself, but only the console can ask for a token. Its files
    are the same on every broker, so they reveal nothing."""
    origins.check(request)
    if not authenticator.takes_only_tokens:
        await authenticator.authenticate(request)
    name = request.match_info.get("file", "index.html")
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

"""Finds a request's handler.

aiohttp's router is not used for that, since a subject may hold slashes and any path may start with
`/contexts/{context}`. The first pattern that fits a path decides, whatever the method.
"""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from aiohttp import web

from kbroker.extensions.registry.access import ACCESS
from kbroker.extensions.registry.api import by_id, listings, scopes, subject_reads, subject_writes
from kbroker.extensions.registry.api.call import Call
from kbroker.extensions.registry.api.replies import json_reply
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.media_types import V1_JSON
from kbroker.extensions.registry.store import SchemaStore
from kbroker.extensions.registry.subjects import DEFAULT_CONTEXT
from kbroker.schemas.workers import SchemaRunner

_Handler = Callable[[Call], Awaitable[object]]

_CONFIG = {"GET": scopes.get_config, "PUT": scopes.set_config, "DELETE": scopes.delete_config}
_MODE = {"GET": scopes.get_mode, "PUT": scopes.set_mode, "DELETE": scopes.delete_mode}
_VERSION = "/subjects/{subject}/versions/{version}"

# These catch up by themselves if they must. For the others, it is done before the handler runs.
_ANSWERED_AT_ONCE: dict[str, dict[str, _Handler]] = {
    "/schemas/ids/{id}": {"GET": by_id.get_schema},
    "/schemas/guids/{guid}": {"GET": by_id.get_schema_by_guid},
    "/schemas/ids/{id}/schema": {"GET": by_id.get_schema_text},
    "/schemas/ids/{id}/subjects": {"GET": by_id.list_subjects},
    "/schemas/ids/{id}/versions": {"GET": by_id.list_versions},
    "/schemas/types": {"GET": listings.list_types},
    "/v1/metadata/id": {"GET": listings.get_cluster_ids},
    "/v1/metadata/version": {"GET": listings.get_server_version},
    "": {"GET": listings.get_root, "POST": listings.get_root},
}
_ROUTES: dict[str, dict[str, _Handler]] = {
    **_ANSWERED_AT_ONCE,
    "/schemas/guids/{guid}/ids": {"GET": by_id.list_ids_of_guid},
    "/schemas": {"GET": listings.list_schemas},
    "/subjects": {"GET": listings.list_subjects},
    "/contexts": {"GET": listings.list_contexts},
    f"{_VERSION}/schema": {"GET": subject_reads.get_version_text},
    f"{_VERSION}/referencedby": {"GET": subject_reads.list_referrers},
    f"{_VERSION}/tags": {"POST": subject_writes.edit_tags},
    "/subjects/{subject}/versions": {
        "GET": subject_reads.list_versions,
        "POST": subject_writes.register,
    },
    _VERSION: {"GET": subject_reads.get_version, "DELETE": subject_writes.delete_version},
    "/subjects/{subject}/metadata": {"GET": subject_reads.get_latest_with_metadata},
    "/subjects/{subject}": {"POST": subject_reads.look_up, "DELETE": subject_writes.delete_subject},
    "/compatibility/subjects/{subject}/versions": {"POST": subject_reads.check_compatibility},
    f"/compatibility{_VERSION}": {"POST": subject_reads.check_compatibility},
    "/config": {**_CONFIG},
    "/config/{subject}": {**_CONFIG},
    "/mode": {**_MODE},
    "/mode/{subject}": {**_MODE},
}
_CONTEXT_ITSELF: dict[str, _Handler] = {"GET": listings.get_root, "DELETE": scopes.delete_context}
_CONTEXT_PREFIX = re.compile("/contexts/([^/]+)")


def _pattern(route: str) -> re.Pattern[str]:
    with_subject = route.replace("{subject}", "(?P<subject>.+)")
    return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", with_subject))


_PATTERNS = [
    (_pattern(route), handlers, route not in _ANSWERED_AT_ONCE)
    for route, handlers in _ROUTES.items()
]


def add_routes(application: web.Application, store: SchemaStore, runner: SchemaRunner) -> None:
    async def serve(request: web.Request) -> web.Response:
        context, path, handlers, must_catch_up = _match(request.rel_url.raw_path)
        if not (handler := handlers.get("GET" if request.method == "HEAD" else request.method)):
            if "/" in path.get("subject", ""):
                raise web.HTTPNotFound
            raise web.HTTPMethodNotAllowed(request.method, handlers)
        if must_catch_up:
            await store.catch_up()
        decoded = {name: _decoded(value) for name, value in path.items()}
        reply = await handler(Call(request, store, runner, request[ACCESS], context, decoded))
        return reply if isinstance(reply, web.Response) else json_reply(reply)

    async def serve_by_id(request: web.Request) -> web.Response:
        if body := by_id.plain_hit(store.state, request):
            return web.Response(body=body, content_type=V1_JSON)
        return await serve(request)

    application.router.add_get("/schemas/ids/{id}", serve_by_id)
    application.router.add_route("*", "/{path:(?s:.*)}", serve)


def _match(raw_path: str) -> tuple[str, dict[str, str], dict[str, _Handler], bool]:
    """Returns the context, the path's parameters, the handlers, and whether to catch up first."""
    path, context = raw_path.rstrip("/"), DEFAULT_CONTEXT
    if path.startswith("//"):  # A client's base URL ended in a slash.
        path = "/" + path.lstrip("/")
    if prefix := _CONTEXT_PREFIX.match(path):
        context = _context(_decoded(prefix[1]))
        if not (path := path[prefix.end() :]):
            return context, {}, _CONTEXT_ITSELF, False
    for pattern, handlers, must_catch_up in _PATTERNS:
        if match := pattern.fullmatch(path):
            return context, match.groupdict(), handlers, must_catch_up
    raise web.HTTPNotFound


def _context(text: str) -> str:
    """The dot before a context's name is optional, and so are the colons around it."""
    name = text.removeprefix(":").removesuffix(":")
    if ":" in name:
        raise RegistryError(400, f"Context name '{name}' cannot contain a colon")
    return name if name.startswith(".") else f".{name}"


def _decoded(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        raise RegistryError(400, "The path is not UTF-8") from None

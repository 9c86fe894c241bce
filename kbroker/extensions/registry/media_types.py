"""The media types that the registry takes and gives."""

from functools import lru_cache

from aiohttp import web

V1_JSON = "application/vnd.schemaregistry.v1+json"
_OFFERED = V1_JSON, "application/vnd.schemaregistry+json", "application/json"
_TAKEN = *_OFFERED, "application/octet-stream"  # aiohttp gives the last where there is no header.


def check_body_type(request: web.Request) -> None:
    is_encoded = request.headers.get("Content-Encoding", "identity").lower() != "identity"
    if is_encoded or request.content_type not in _TAKEN:
        raise web.HTTPUnsupportedMediaType


@lru_cache(16)
def reply_type(accept: str) -> str:
    """The first of the registry's types that an Accept header covers."""
    wanted = {each.partition(";")[0].strip() for each in accept.lower().split(",")}
    if wanted & {"", "*/*", "application/*"}:
        return V1_JSON
    for each in _OFFERED:
        if each in wanted:
            return each
    raise web.HTTPNotAcceptable

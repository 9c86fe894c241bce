"""The OpenAPI description of the channels' routes."""

from kbroker.extensions.http.schemas import (
    FLAG,
    NUMBER,
    TEXT,
    Json,
    list_of,
    object_of,
    operation,
    or_null,
)

_DATA = {"description": "Any JSON."}
_INFO = {"type": "object"}
_POSITION = {"offset": NUMBER, "epoch": TEXT}
_TOKEN = TEXT, "A token, where no header can be set."
_SINCE = TEXT, "A position, as EPOCH:OFFSET or an offset. It is not included."
_WITH_TOKEN: Json = {"security": [{}, {"basic": []}, {"bearer": []}]}
_PUBLICATION = object_of("tag user", offset=NUMBER, time_ms=NUMBER, tag=TEXT, user=TEXT, data=_DATA)
_LISTED = object_of(
    "", **_POSITION, channel=TEXT, history=NUMBER, members=NUMBER, last_ms=or_null(NUMBER)
)

CHANNEL_PATHS: dict[str, Json] = {
    "/v1/channels": {
        "get": operation(
            "List channels, the last used first.",
            object_of(channels=list_of(_LISTED)),
            prefix=(TEXT, "What their names start with."),
            limit=(NUMBER, "100 unless given; at most 10000."),
        )
    },
    "/v1/channels/{channel}": {
        "post": _WITH_TOKEN
        | operation(
            "Publish.",
            object_of("", **_POSITION),
            object_of("tag idempotency_key", data=_DATA, tag=TEXT, idempotency_key=TEXT),
            token=_TOKEN,
        )
    },
    "/v1/channels/{channel}/history": {
        "get": _WITH_TOKEN
        | operation(
            "Up to 4 MiB of the history. With `lost`, it does not reach back to `since`.",
            object_of("", **_POSITION, publications=list_of(_PUBLICATION), lost=FLAG),
            since=_SINCE,
            limit=(NUMBER, "The most publications."),
            reverse=(FLAG, "Backwards."),
            token=_TOKEN,
        ),
        "put": operation(
            "Bound this channel's history more tightly than the broker does.",
            object_of(size=NUMBER, ms=NUMBER),
            object_of("*", size=NUMBER, ms=NUMBER),
        ),
        "delete": operation("Remove the history. The position stays.", object_of(deleted=TEXT)),
    },
    "/v1/channels/{channel}/presence": {
        "get": _WITH_TOKEN
        | operation(
            "Who is subscribed.",
            object_of(members=list_of(object_of(client=TEXT, user=TEXT, info=_INFO)), count=NUMBER),
            limit=(NUMBER, "1000 unless given; at most 10000."),
            token=_TOKEN,
        )
    },
    "/v1/channels/{channel}/events": {
        "get": _WITH_TOKEN
        | operation(
            "Subscribe. `Last-Event-ID` resumes.",
            "text/event-stream",
            since=_SINCE,
            tag=(TEXT, "Only publications with one of these tags, such as `a,b`."),
            presence=(FLAG, "With false, it neither joins nor sees joins and leaves."),
            token=_TOKEN,
        )
    },
    "/v1/ws": {
        "get": _WITH_TOKEN
        | operation("A WebSocket for many channels.", "*/*", status=101, token=_TOKEN)
    },
    "/v1/channel-tokens": {
        "post": operation(
            "Issue a token. A name that ends in `*` is a prefix.",
            object_of(token=TEXT, expires_ms=NUMBER),
            object_of(
                "*",
                user=TEXT,
                subscribe=list_of(TEXT),
                publish=list_of(TEXT),
                info=_INFO,
                ttl_s=NUMBER,
            ),
        )
    },
}

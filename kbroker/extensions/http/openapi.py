"""The OpenAPI description of these routes. A route takes only the query parameters listed."""

import re
from collections import defaultdict

from kbroker.extensions.http.schemas import (
    FLAG,
    NUMBER,
    TEXT,
    Json,
    list_of,
    map_of,
    object_of,
    operation,
    or_null,
)

_ANY = {"description": "A string is stored as its text, and other JSON as JSON."}
_MAYBE_TEXT, _MAYBE_NUMBER, _NUMBERS = or_null(TEXT), or_null(NUMBER), list_of(NUMBER)
_PLACE = {"topic": TEXT, "partition": NUMBER}
_STATUS, _DELETED = object_of(status=TEXT), object_of(deleted=TEXT)
_SETTINGS = map_of({"type": ["string", "number", "boolean", "null"]})
_CLUSTER = object_of(
    cluster_id=TEXT,
    controller=NUMBER,
    node=NUMBER,
    user=TEXT,
    partitions=NUMBER,
    store_problem=_MAYBE_TEXT,
    brokers=list_of(
        object_of(
            broker=NUMBER,
            address=TEXT,
            rack=_MAYBE_TEXT,
            state=TEXT,
            leaders=NUMBER,
            replicas=NUMBER,
        )
    ),
    problems=list_of(
        object_of(
            "", **_PLACE, leader=_MAYBE_NUMBER, replicas=_NUMBERS, in_sync=_NUMBERS, problem=TEXT
        )
    ),
)
_LISTED_TOPIC = object_of(
    topic=TEXT,
    partitions=NUMBER,
    replicas=NUMBER,
    offsets=NUMBER,
    bytes=NUMBER,
    written=_MAYBE_NUMBER,
    offline=NUMBER | {"description": "Partitions without a leader, which `offsets` lacks."},
    unmeasured=NUMBER | {"description": "Partitions that `bytes` lacks."},
)
_PARTITION = object_of(
    partition=NUMBER,
    leader=NUMBER,
    replicas=_NUMBERS,
    in_sync=_NUMBERS,
    start=_MAYBE_NUMBER,
    end=_MAYBE_NUMBER,
    bytes=NUMBER,
    measured=FLAG | {"description": "It takes a running replica, and Describe on the cluster."},
)
_TOPIC = object_of(
    "config defaults",
    topic=TEXT,
    partitions=list_of(_PARTITION),
    config=map_of(_MAYBE_TEXT),
    defaults=map_of(_MAYBE_TEXT),
)
RECORD_HEADER = object_of(
    "key_base64 value value_base64", key=TEXT, key_base64=TEXT, value=_MAYBE_TEXT, value_base64=TEXT
)
SIZE_FIELDS: dict[str, Json] = {
    f"{field}_size": _MAYBE_NUMBER | {"description": f"In bytes. Null for a null {field}."}
    for field in ("key", "value")
}
# What a read adds for a key or value that names a schema.
SCHEMA_FIELDS: dict[str, Json] = {
    f"{field}_{name}": schema
    for field in ("key", "value")
    for name, schema in {
        "schema_id": NUMBER,
        "schema_guid": TEXT,
        "decoded": {"description": f"The {field} as JSON, by its schema."},
        "decode_error": TEXT | {"description": f"Why `{field}_decoded` is missing."},
    }.items()
}
_SCHEMA_CHOICE = object_of("*", subject=TEXT, version=NUMBER, message=TEXT) | {
    "description": "Encodes the JSON by this subject, which is TOPIC-key or TOPIC-value unless "
    "given. The version is the latest, and the Protobuf message the first, unless given."
}
_NEW_RECORD = object_of(
    "*",
    key=_ANY,
    key_base64=TEXT,
    value=_ANY,
    value_base64=TEXT,
    partition=NUMBER,
    timestamp=NUMBER,
    headers={"oneOf": [map_of(_ANY), list_of(RECORD_HEADER)]},
    header_list=list_of(RECORD_HEADER) | {"description": "If given, `headers` is ignored."},
    # These are ignored, so that a record can be posted as it was read.
    topic=TEXT,
    offset=NUMBER,
    **SIZE_FIELDS,
    **SCHEMA_FIELDS,
)
_LAG: dict[str, Json] = {
    "lag": _MAYBE_NUMBER | {"description": "With `unknown_lag`, a lower bound or null."},
    "unknown_lag": list_of({"enum": ["no_leader", "not_authorized"]}),
    "uncommitted_lag": NUMBER | {"description": "The part in partitions without a commit."},
}
_LAG_NOTES = "unknown_lag uncommitted_lag"
_NO_COORDINATOR = FLAG | {"description": "A coordinator is down, and its groups are not listed."}
_LISTED_GROUPS = list_of(
    object_of(
        _LAG_NOTES, group=TEXT, state=TEXT, members=_MAYBE_NUMBER, **_LAG, topics=list_of(TEXT)
    )
)
_LAGS = list_of(
    object_of(
        "",
        **_PLACE,
        committed=_MAYBE_NUMBER,
        end=_MAYBE_NUMBER,
        lag=_MAYBE_NUMBER,
        client=_MAYBE_TEXT,
        host=_MAYBE_TEXT,
    )
)
_GROUP = object_of(
    f"{_LAG_NOTES} hidden_members other_partitions",
    group=TEXT,
    state=TEXT,
    protocol=TEXT,
    **_LAG,
    members=list_of(
        object_of(
            id=TEXT,
            client_id=TEXT,
            host=TEXT,
            partitions=list_of({"type": "array", "prefixItems": [TEXT, NUMBER]}),
        )
    ),
    hidden_members=FLAG,
    partitions=_LAGS,
    other_partitions=_LAGS | {"description": "Of the same topics, with no commit and no member."},
)
_MOVE: dict[str, Json] = {
    **_PLACE,
    "old": _MAYBE_NUMBER,
    "new": NUMBER,
    "change": _MAYBE_NUMBER,
    "topic_version": TEXT | {"description": "Changes when the topic is re-created or grows."},
}
_LETTERS = list_of(object_of("", **_PLACE, start=NUMBER, end=NUMBER))
_HISTORY = object_of(
    "filtered",
    end_ms=NUMBER | {"description": "The time of the last value."},
    step_ms=NUMBER,
    values=list_of({"type": ["number", "null"]}) | {"description": "Null where it is unknown."},
    partial=_NUMBERS | {"description": "The indexes of the values that are lower bounds."},
    untracked=FLAG | {"description": "No history is kept of it, or of some parts of a total."},
    hidden_topics=FLAG | {"description": "A group reads topics that the user may not describe."},
    filtered=FLAG | {"description": "The total counts only what the user may describe."},
)

_QUEUE = object_of(
    "more_depth more_dead_letters",
    group=TEXT,
    topic=TEXT,
    workers=_MAYBE_NUMBER,
    depth=_MAYBE_NUMBER,
    more_depth=FLAG | {"description": "A partition's depth is unknown, and is not counted."},
    oldest_ms=_MAYBE_NUMBER,
    in_flight=NUMBER,
    retrying=NUMBER,
    problem=_MAYBE_TEXT,
    dead_letter_topic=_MAYBE_TEXT,
    dead_letters=_MAYBE_NUMBER,
    more_dead_letters={"type": "boolean"},
)
_DELAY = object_of(
    topic=TEXT, target=TEXT, waiting=NUMBER, next_due_ms=_MAYBE_NUMBER, problem=_MAYBE_TEXT
)

PATHS: dict[str, Json] = {
    "/": {"get": operation("The console.", "text/html")},
    "/console/{file}": {"get": operation("A file of the console.", "*/*")},
    "/openapi.json": {"get": operation("This description.", {"type": "object"})},
    "/healthz": {"get": operation("Whether the process answers.", _STATUS) | {"security": []}},
    "/readyz": {"get": operation("Whether the node serves.", _STATUS) | {"security": []}},
    "/metrics": {"get": operation("This node's metrics, for Prometheus.", "text/plain")},
    "/v1/events": {
        "get": operation(
            "This node's events from now on, as JSON lines.",
            "application/x-ndjson",
            kinds=(TEXT, "Some of append,change,refusal,warning."),
        )
    },
    "/v1/cluster": {"get": operation("Brokers, and partitions that need attention.", _CLUSTER)},
    "/v1/topics": {
        "get": operation(
            "List topics.",
            object_of(topics=list_of(_LISTED_TOPIC)),
            internal=(FLAG, "Internal ones too."),
        ),
        "post": operation(
            "Create a topic.",
            object_of(topic=TEXT, partitions=NUMBER),
            object_of(
                "partitions replication_factor config",
                name=TEXT,
                partitions=NUMBER,
                replication_factor=NUMBER,
                config=_SETTINGS,
            ),
            201,
        ),
    },
    "/v1/topics/{topic}": {
        "get": operation("A topic's partitions and settings.", _TOPIC),
        "patch": operation(
            "Add partitions, or change settings. Null restores a default.",
            _TOPIC,
            object_of("*", partitions=NUMBER, config=_SETTINGS),
        ),
        "delete": operation("Delete a topic and its records.", _DELETED),
    },
    "/v1/topics/{topic}/records": {
        "post": operation(
            "Write records, with acks=all.",
            object_of(records=list_of(object_of(partition=NUMBER, offset=NUMBER))),
            object_of(
                "partitioner key_schema value_schema",
                records=list_of(_NEW_RECORD),
                partitioner={"enum": ["murmur2", "crc32"]},
                key_schema=_SCHEMA_CHOICE,
                value_schema=_SCHEMA_CHOICE,
            ),
            create=(FLAG, "With false, a topic that does not exist gives 404 and is not created."),
        ),
    },
    "/v1/history/throughput": {
        "get": operation(
            "Records written per second, in the last hour.",
            _HISTORY,
            topic=(TEXT, "Of this topic, instead of the total."),
        )
    },
    "/v1/history/lag": {
        "get": operation(
            "The lag in the last hour.",
            _HISTORY,
            group=(TEXT, "Of this group, instead of the total."),
        )
    },
    "/v1/groups": {
        "get": operation(
            "List groups and share groups.",
            object_of(
                "missing_coordinator",
                groups=_LISTED_GROUPS,
                share_groups=_LISTED_GROUPS,
                missing_coordinator=_NO_COORDINATOR,
            ),
        )
    },
    "/v1/groups/{group}": {
        "get": operation("A group's members and lag.", _GROUP),
        "delete": operation("Delete a group that has no members.", _DELETED),
    },
    "/v1/queues": {
        "get": operation(
            "Share groups and delay topics.",
            object_of(
                "hidden_groups missing_coordinator",
                queues=list_of(_QUEUE),
                delays=list_of(_DELAY),
                hidden_groups=list_of(TEXT) | {"description": "Their queues are not all shown."},
                missing_coordinator=_NO_COORDINATOR,
            ),
        )
    },
    "/v1/queues/{group}/redrive": {
        "post": operation(
            "Send a share group's dead letters back to their topics. Needs `execute`.",
            object_of(
                group=TEXT, executed=FLAG, topics=map_of(NUMBER), lost=NUMBER, letters=_LETTERS
            ),
            object_of(
                "*",
                execute=FLAG,
                letters=_LETTERS | {"description": "Those of a preview, to send no others."},
            ),
        )
    },
    "/v1/groups/{group}/why": {
        "get": operation(
            "Why a group is behind.",
            object_of(
                _LAG_NOTES, group=TEXT, **_LAG, reasons=list_of(object_of(cause=TEXT, text=TEXT))
            ),
            watch=(NUMBER, "Seconds for which its progress is watched; 6."),
        )
    },
    "/v1/groups/{group}/reset": {
        "post": operation(
            "Move offsets `to` earliest, latest or a time, to `offset`, by `shift_by`, or to the "
            "`offsets` of a preview. Needs `execute`.",
            object_of(
                "skipped hidden_topics",
                group=TEXT,
                executed=FLAG,
                partitions=list_of(object_of("", **_MOVE)),
                skipped=list_of(object_of("", **_PLACE)) | {"description": "No offset to shift."},
                hidden_topics=FLAG,
            ),
            object_of(
                "*",
                to=TEXT,
                offset=NUMBER,
                shift_by=NUMBER,
                offsets=list_of(object_of("old change topic_version", **_MOVE))
                | {"description": "A preview's `partitions`. Status 409 if they are outdated."},
                topics=list_of(TEXT),
                partitions=_NUMBERS,
                execute=FLAG,
            ),
        )
    },
}


def _with_names(path: str, operations: Json) -> Json:
    names = re.findall(r"{(\w+)}", path)
    return operations | {
        "parameters": [{"name": n, "in": "path", "required": True, "schema": TEXT} for n in names]
    }


def describe(*parts: dict[str, Json]) -> Json:
    """Joins paths into an OpenAPI document. Two parts may each have methods of the same path."""
    paths = defaultdict[str, Json](dict)
    for part in parts:
        for path, operations in part.items():
            paths[path] |= operations
    return {
        "openapi": "3.1.0",
        "info": {"title": "kbroker", "version": "1"},
        "security": [{}, {"basic": []}, {"bearer": []}],
        "paths": {path: _with_names(path, operations) for path, operations in paths.items()},
        "components": {
            "securitySchemes": {
                name: {"type": "http", "scheme": name} for name in ("basic", "bearer")
            },
            "responses": {
                "Error": {
                    "description": "The cause, in words.",
                    "content": {"application/json": {"schema": object_of(error=TEXT)}},
                }
            },
        },
    }

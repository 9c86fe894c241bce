"""The routes for open transactions."""

from kbroker.client import transactions
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext
from kbroker.extensions.http.router import RouteHandler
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
from kbroker.security.acls import Operation, Resource
from kbroker.views.transactions import open_transactions

_PRODUCER = {"producer_id": int, "producer_epoch": int}
_COORDINATED = _PRODUCER | {"transactional_id": str, "started_ms": int}
_HANGING = _PRODUCER | {"topic": str, "partition": int, "first_offset": int}
_MAX_EPOCH = 2**15 - 1


async def list_transactions(context: RequestContext) -> object:
    found = await open_transactions(context.cluster, context.clock.now_ms())
    if context.authorizer.is_checked:
        found["unknown"].append("Topics and ids that you may not describe are left out.")
    return found | {"may_alter": context.authorizer.may(Operation.ALTER, Resource.CLUSTER)}


async def abort(context: RequestContext) -> object:
    body = await context.body(**_COORDINATED | _HANGING)
    if body.keys() not in (_COORDINATED.keys(), _HANGING.keys()):
        raise HttpError(400, f"give either {', '.join(_COORDINATED)}, or {', '.join(_HANGING)}")
    if body["producer_epoch"] > _MAX_EPOCH:
        raise HttpError(400, "producer_epoch is out of range")
    cluster, producer = context.cluster, (body["producer_id"], body["producer_epoch"])
    if "transactional_id" in body:
        await transactions.abort(cluster, body["transactional_id"], producer, body["started_ms"])
    else:
        key = body["topic"], body["partition"]
        await transactions.abort_hanging(cluster, key, producer, body["first_offset"])
    return {"aborted": True}


ROUTES: dict[tuple[str, str], RouteHandler] = {
    ("GET", "/v1/transactions"): list_transactions,
    ("POST", "/v1/transactions/abort"): abort,
}

_IDENTITY = {"producer_id": NUMBER, "producer_epoch": NUMBER}
_PARTITION = object_of(
    "first_offset last_stable_offset end",
    topic=TEXT,
    partition=NUMBER,
    holds_back=or_null(FLAG) | {"description": "Whether it sets the last stable offset."},
    first_offset=NUMBER,
    last_stable_offset=NUMBER,
    end=NUMBER,
)
_TRANSACTION = object_of(
    "",
    **_IDENTITY,
    transactional_id=or_null(TEXT),
    state={"enum": ["Ongoing", "PrepareCommit", "PrepareAbort", "Hanging", "Unknown"]},
    started_ms=or_null(NUMBER),
    age_ms=NUMBER | {"description": "Without `started_ms`, the time since its last write."},
    timeout_ms=or_null(NUMBER),
    partitions=list_of(_PARTITION),
)
PATHS: dict[str, Json] = {
    "/v1/transactions": {
        "get": operation(
            "Open transactions, the oldest first. `unknown` says what the list may lack.",
            object_of(transactions=list_of(_TRANSACTION), unknown=list_of(TEXT), may_alter=FLAG),
        )
    },
    "/v1/transactions/abort": {
        "post": operation(
            "Abort an ongoing transaction by its id, or a hanging one in one partition.",
            object_of(aborted=FLAG),
            {
                "oneOf": [
                    object_of("", **_IDENTITY, transactional_id=TEXT, started_ms=NUMBER),
                    object_of("", **_IDENTITY, topic=TEXT, partition=NUMBER, first_offset=NUMBER),
                ]
            },
        )
    },
}

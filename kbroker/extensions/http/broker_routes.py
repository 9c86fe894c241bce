"""The routes for brokers, moves of partitions and leader elections."""

from typing import Any

from kbroker.client import replicas
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, checked, number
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
from kbroker.rpc.router import TopicPartition
from kbroker.security.acls import Operation, Resource
from kbroker.views import brokers


async def list_brokers(context: RequestContext) -> object:
    authorizer = context.authorizer
    found = await brokers.status(
        context.cluster,
        may_describe=authorizer.may(Operation.DESCRIBE, Resource.CLUSTER),
        of_node=context.parameter("broker", number(0, 2**31 - 1)),
    )
    if authorizer.is_checked:
        found["unknown"].append("Partitions of topics that you may not describe are left out.")
    return found | {"may_alter": authorizer.may(Operation.ALTER, Resource.CLUSTER)}


async def start_move(context: RequestContext) -> object:
    body = await context.body(topic=str, partition=int, replicas=list, dry_run=bool)
    target = [checked(n, int, "a broker") for n in checked(body.get("replicas"), list, "replicas")]
    plan = await brokers.plan_move(context.cluster, key := _partition(body), target)
    if not body.get("dry_run"):
        await replicas.reassign(context.cluster, {key: target})
    return plan


async def cancel_move(context: RequestContext) -> object:
    key = _partition(await context.body(topic=str, partition=int))
    await replicas.reassign(context.cluster, {key: None})
    return {"topic": key[0], "partition": key[1]}


async def elect(context: RequestContext) -> object:
    return await brokers.elect_preferred(context.cluster)


def _partition(body: dict[str, Any]) -> TopicPartition:
    if not {"topic", "partition"} <= body.keys():
        raise HttpError(400, "name a topic and a partition")
    return body["topic"], body["partition"]


ROUTES: dict[tuple[str, str], RouteHandler] = {
    ("GET", "/v1/brokers"): list_brokers,
    ("POST", "/v1/moves"): start_move,
    ("POST", "/v1/moves/cancel"): cancel_move,
    ("POST", "/v1/elections"): elect,
}

_PLACE = {"topic": TEXT, "partition": NUMBER}
_NODES, _SIZE = list_of(NUMBER), or_null(NUMBER)
_BROKER = object_of(
    broker=NUMBER,
    address=TEXT,
    rack=or_null(TEXT),
    state={"enum": ["up", "silent", "down"]},
    is_controller=FLAG,
    leaders=NUMBER,
    replicas=NUMBER,
    out_of_sync=NUMBER,
    bytes=_SIZE,
    free_bytes=_SIZE,
)
_PARTITION = object_of(
    "",
    **_PLACE,
    leader=or_null(NUMBER),
    replicas=_NODES,
    out_of_sync=_NODES,
    problem={"enum": ["offline", "under-replicated", "leader not preferred", None]},
    bytes=_SIZE,
)
_MOVE = object_of(
    "",
    **_PLACE,
    old=_NODES,
    new=_NODES,
    bytes=_SIZE,
    copies=list_of(object_of(broker=NUMBER, bytes=_SIZE, in_sync=FLAG)),
)
PATHS: dict[str, Json] = {
    "/v1/brokers": {
        "get": operation(
            "Brokers, partitions with a problem, and moves. `unknown` explains each null size.",
            object_of(
                brokers=list_of(_BROKER),
                partitions=list_of(_PARTITION),
                moves=or_null(list_of(_MOVE)),
                unknown=list_of(TEXT),
                may_alter=FLAG,
            ),
            broker=(NUMBER, "List all the partitions that this broker holds."),
        )
    },
    "/v1/moves": {
        "post": operation(
            "Start to move a partition to these brokers. The first is the preferred leader.",
            object_of("", **_PLACE, old=_NODES, new=_NODES, warnings=list_of(TEXT)),
            object_of("dry_run", **_PLACE, replicas=_NODES, dry_run=FLAG),
        )
    },
    "/v1/moves/cancel": {
        "post": operation(
            "Cancel a partition's move.", object_of("", **_PLACE), object_of("", **_PLACE)
        )
    },
    "/v1/elections": {
        "post": operation(
            "Elect preferred leaders. `left` counts those that are not in sync.",
            object_of(elected=NUMBER, left=NUMBER),
        )
    },
}

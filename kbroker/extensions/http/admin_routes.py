"""The routes for the cluster, topics, groups and queues."""

import json
from typing import Any

from kbroker.client import configs, groups, topics
from kbroker.config import times
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, checked, flag, number
from kbroker.protocol.errors import Error
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.errors import BrokerError
from kbroker.views import lag_diagnosis, offset_reset, overview, queues

_ENDS = {"earliest": offset_reset.EARLIEST, "latest": offset_reset.LATEST}
_MAX_WATCH_S = 30


async def cluster(context: RequestContext) -> object:
    about = {"node": context.node_id, "user": context.authorizer.user}
    return await overview.cluster_status(context.cluster) | about


async def list_topics(context: RequestContext) -> object:
    with_internal = bool(context.parameter("internal", flag))
    return {"topics": await overview.topic_list(context.cluster, with_internal=with_internal)}


async def create_topic(context: RequestContext) -> object:
    body = await context.body(name=str, partitions=int, replication_factor=int, config=dict)
    name, default = checked(body.get("name"), str, "name"), topics.BROKERS_DEFAULT
    sizes = body.get("partitions", default), body.get("replication_factor", default)
    settings = {k: v for k, v in _settings(body).items() if v is not None}
    return {
        "topic": name,
        "partitions": await topics.create(context.cluster, name, *sizes, settings),
    }


async def describe_topic(context: RequestContext) -> object:
    name = context.named("topic")
    found = {"topic": name, "partitions": await overview.topic_partitions(context.cluster, name)}
    try:
        every, own = await overview.topic_settings(context.cluster, name)
    except BrokerError as error:
        if error.code != Error.TOPIC_AUTHORIZATION_FAILED:
            raise
        return found  # A consumer's ACLs do not cover the settings.
    return found | {"config": own, "defaults": {k: v for k, v in every.items() if k not in own}}


async def alter_topic(context: RequestContext) -> object:
    name, body = context.named("topic"), await context.body(partitions=int, config=dict)
    if settings := _settings(body):
        await configs.alter_known(context.cluster, ResourceType.TOPIC, name, settings)
    if "partitions" in body:
        await topics.grow(context.cluster, name, body["partitions"])
    return await describe_topic(context)


async def delete_topic(context: RequestContext) -> object:
    await topics.delete(context.cluster, name := context.named("topic"))
    return {"deleted": name}


async def list_groups(context: RequestContext) -> object:
    return {"groups": await overview.group_list(context.cluster)}


async def describe_group(context: RequestContext) -> object:
    return await overview.group_detail(context.cluster, context.named("group"))


async def explain_group(context: RequestContext) -> object:
    watch_s = context.parameter("watch", number(0, _MAX_WATCH_S))
    return await lag_diagnosis.explain(
        context.cluster,
        context.named("group"),
        lag_diagnosis.WATCH_S if watch_s is None else watch_s,
    )


async def reset_group(context: RequestContext) -> object:
    body = await context.body(to=str, offset=int, topics=list, partitions=list, execute=bool)
    if ("to" in body) == ("offset" in body):
        raise HttpError(400, 'give either "to" (earliest, latest or a time) or "offset"')
    target = body.get("offset", _ENDS.get(body.get("to", "")))
    try:
        target = times.moment(body["to"]) if target is None else target
    except ValueError as error:
        raise HttpError(400, str(error)) from None
    return await offset_reset.reset(
        context.cluster,
        context.named("group"),
        target,
        [checked(each, str, "a topic") for each in body.get("topics", ())],
        [checked(each, int, "a partition") for each in body.get("partitions", ())],
        execute=body.get("execute", False),
    )


async def delete_group(context: RequestContext) -> object:
    await groups.delete(context.cluster, name := context.named("group"))
    return {"deleted": name}


async def list_queues(context: RequestContext) -> object:
    return await queues.status(context.cluster)


async def redrive(context: RequestContext) -> object:
    execute = (await context.body(execute=bool)).get("execute", False)
    now_ms = context.clock.now_ms()
    return await queues.redrive(context.cluster, context.named("group"), now_ms, execute=execute)


def _settings(body: dict[str, Any]) -> dict[str, str | None]:
    def text(name: str, value: object) -> str:
        return checked(json.dumps(value) if isinstance(value, int | float) else value, str, name)

    given = body.get("config", {})
    return {
        checked(k, str, "a setting's name"): None if v is None else text(k, v)
        for k, v in given.items()
    }

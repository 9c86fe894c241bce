"""The routes for the cluster and its topics."""

import json
from typing import Any

from kbroker.client import configs, topics
from kbroker.extensions.http.request_context import RequestContext, checked, flag
from kbroker.protocol.errors import Error
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.errors import BrokerError
from kbroker.views import overview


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


def _settings(body: dict[str, Any]) -> dict[str, str | None]:
    def text(name: str, value: object) -> str:
        return checked(json.dumps(value) if isinstance(value, int | float) else value, str, name)

    given = body.get("config", {})
    return {
        checked(k, str, "a setting's name"): None if v is None else text(k, v)
        for k, v in given.items()
    }

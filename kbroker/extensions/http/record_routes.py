"""The routes that write, read and find records."""

import base64
from typing import Any

from kbroker.client import search
from kbroker.client.consumer import Message
from kbroker.client.producer import TopicProducer
from kbroker.config import times
from kbroker.config.value_types import split_list
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, flag, number
from kbroker.rpc.errors import ClientError
from kbroker.rpc.partitioners import PARTITIONERS
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced
from kbroker.views import record_json

MAX_RECORDS = 10_000
_MAX_WRITERS = 64
_MAX_BATCH_RECORDS = 1000  # A batch is built in one step of the broker's loop.


async def produce(context: RequestContext) -> object:
    context.authorizer.require(Operation.WRITE, Resource.TOPIC, name := context.named("topic"))
    body = await context.body(records=list, partitioner=str)
    if not 0 < len(body.get("records", ())) <= MAX_RECORDS:
        raise HttpError(400, f'"records" must be a list of 1 to {MAX_RECORDS}')
    if (partitioner := body.get("partitioner", "murmur2")) not in PARTITIONERS:
        raise HttpError(400, f"partitioner must be one of {', '.join(PARTITIONERS)}")
    records, now_ms = [], context.services.scheduler.clock.now_ms()
    pacer = Pacer()
    for position, content in enumerate(body["records"]):
        try:
            records.append(record_json.from_json(content, now_ms))
        except (ValueError, RecursionError) as error:
            raise HttpError(400, f"record {position}: {error}") from None
        await pacer.breathe()
    writer = await _writer(context, name, partitioner)
    before = writer.written
    try:
        placed = await writer.write(records, _MAX_BATCH_RECORDS)
    except ClientError as error:
        if written := writer.written - before:
            error.args = (f"{error}; {written} of the records were written",)
        raise
    return {"records": [{"partition": index, "offset": offset} for index, offset in placed]}


async def read(context: RequestContext) -> object:
    given, query = context.parameter, search.SearchQuery()
    query.key = given("key", str.encode) or given("key_base64", _decoded)
    query.tags = given("tag", split_list) or ()
    query.from_ms, query.to_ms = given("from", _time_ms), given("to", _time_ms)
    partition = given("partition", number(0, 2**31 - 1))
    query.partitions = [] if partition is None else [partition]
    query.offset = given("offset", number(0, 2**62)) or 0
    query.id, query.cursor = (
        given("id", search.parse_offsets),
        given("cursor", search.parse_offsets),
    )
    query.newest = bool(given("newest", flag))
    query.limit = given("limit", number(1, MAX_RECORDS)) or query.limit
    query.scan = given("scan", number(1, 2**62)) or query.scan
    if query.newest and context.request.query.keys() - {"newest", "limit", "partition"}:
        raise HttpError(400, "newest combines only with limit and partition")
    found = await search.find(context.cluster, context.named("topic"), query)
    records = await paced(list_in_steps(map(_as_json, found.messages)), context.services.threads)
    return {
        "records": records,
        "cursor": search.format_offsets(found.cursor),
        "remaining": found.remaining,
        "scanned": found.scanned,
        "unreadable": found.unreadable,
    }


async def _writer(context: RequestContext, name: str, partitioner: str) -> TopicProducer:
    """Kept between requests, since each new one is a producer that partitions must remember."""
    session, topic = context.cluster, context.services.image.topics.get(name)
    shape = partitioner, name, topic and (topic.id, len(topic.partitions))
    if topic is None or shape not in session.writers:
        if len(session.writers) >= _MAX_WRITERS:
            session.writers.clear()
        session.writers[shape] = await TopicProducer.open(session, name, PARTITIONERS[partitioner])
    return session.writers[shape]


def _as_json(message: Message) -> dict[str, Any]:
    """Headers as they are posted, and as a list too where an object cannot hold them."""
    content = record_json.as_json(message)
    listed = content["headers"]
    content["headers"] = {each["key"]: each["value"] for each in listed if "value" in each}
    return content if len(content["headers"]) == len(listed) else content | {"header_list": listed}


def _time_ms(text: str) -> int:
    return times.epoch_ms(times.moment(text))


def _decoded(text: str) -> bytes:
    return base64.b64decode(text, validate=True)

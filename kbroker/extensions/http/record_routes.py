"""The route that produces records."""

from kbroker.client.producer import TopicProducer
from kbroker.extensions.http.errors import HttpError
from kbroker.extensions.http.request_context import RequestContext, flag
from kbroker.rpc.errors import ClientError
from kbroker.rpc.partitioners import PARTITIONERS
from kbroker.security.acls import Operation, Resource
from kbroker.system.scheduler import Pacer
from kbroker.views import record_json

MAX_RECORDS = 10_000
_MAX_WRITERS = 64
_MAX_BATCH_RECORDS = 1000  # A batch is built in one step of the broker's loop.


async def produce(context: RequestContext) -> object:
    context.authorizer.require(Operation.WRITE, Resource.TOPIC, name := context.named("topic"))
    may_create = context.parameter("create", flag) is not False
    body = await context.body(records=list, partitioner=str, key_schema=dict, value_schema=dict)
    if not 0 < len(body.get("records", ())) <= MAX_RECORDS:
        raise HttpError(400, f'"records" must be a list of 1 to {MAX_RECORDS}')
    if (partitioner := body.get("partitioner", "murmur2")) not in PARTITIONERS:
        raise HttpError(400, f"partitioner must be one of {', '.join(PARTITIONERS)}")
    records, now_ms = [], context.clock.now_ms()
    pacer = Pacer()
    for position, content in enumerate(body["records"]):
        try:
            records.append(record_json.from_json(content, now_ms))
        except (ValueError, RecursionError) as error:
            raise HttpError(400, f"record {position}: {error}") from None
        await pacer.breathe()
    for field in "key", "value":
        if f"{field}_schema" in body:
            from kbroker.extensions.http.record_encoding import encode

            encoded = await encode(context, body, field, [record for _, record in records])
            records = [(index, each) for (index, _), each in zip(records, encoded, strict=True)]
    writer = await _writer(context, name, partitioner, may_create)
    before = writer.written
    try:
        placed = await writer.write(records, _MAX_BATCH_RECORDS)
    except ClientError as error:
        if written := writer.written - before:
            error.args = (f"{error}; {written} of the records were written",)
        raise
    return {"records": [{"partition": index, "offset": offset} for index, offset in placed]}


async def _writer(
    context: RequestContext, name: str, partitioner: str, may_create: bool
) -> TopicProducer:
    """Producers are reused between requests, since partitions must remember each producer id."""
    client, topic = context.cluster, context.image.topics.get(name)
    shape = partitioner, name, topic and (topic.id, len(topic.partitions))
    if topic is None or shape not in client.writers:
        if len(client.writers) >= _MAX_WRITERS:
            client.writers.clear()
        client.writers[shape] = await TopicProducer.open(
            client, name, PARTITIONERS[partitioner], create=may_create
        )
    return client.writers[shape]

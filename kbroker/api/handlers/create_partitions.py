"""CreatePartitions adds partitions to existing topics (KIP-195)."""

from kbroker.api.acl_rules import on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task, status_of, unless_validate_only
from kbroker.controller.topic_rules import PartitionIncrease
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsResult,
    CreatePartitionsTopic,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import count_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced


@in_task
async def handle(request: CreatePartitionsRequest, call: Call) -> CreatePartitionsResponse:
    counts = await paced(count_in_steps(topic.name for topic in request.topics))
    increases, duplicates, pacer = [], {}, Pacer()
    repeated = ApiError(Error.INVALID_REQUEST, "The request names this topic twice.")
    for topic in request.topics:
        if counts[topic.name] == 1:
            increases.append(await paced(_increase_of(topic), pacer=pacer))
        else:
            duplicates[topic.name] = _result(topic.name, repeated)
        await pacer.breathe()
    outcomes = await call.topics.create_partitions(increases, validate_only=request.validate_only)
    results = list(duplicates.values())
    results += await paced(
        list_in_steps(_result(g.name, each) for g, each in zip(increases, outcomes, strict=True))
    )
    return CreatePartitionsResponse(results=results)


def error_response(
    request: CreatePartitionsRequest, error: ApiError, call: Call
) -> Steps[CreatePartitionsResponse]:
    results = yield from list_in_steps(_result(topic.name, error) for topic in request.topics)
    return CreatePartitionsResponse(results=results)


def _increase_of(topic: CreatePartitionsTopic) -> Steps[PartitionIncrease]:
    if topic.assignments is None:
        return PartitionIncrease(topic.name, topic.count)
    assignments = yield from list_in_steps(each.broker_ids for each in topic.assignments)
    return PartitionIncrease(topic.name, topic.count, assignments)


def _result(name: str, outcome: object) -> CreatePartitionsResult:
    return CreatePartitionsResult(name, *status_of(outcome))


HANDLER = ApiHandler[CreatePartitionsRequest, CreatePartitionsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response, lambda r: r.topics, lambda r: r.results, on_topic(Operation.ALTER)
    ),
    is_audited=unless_validate_only,
)

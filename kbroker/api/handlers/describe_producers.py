"""DescribeProducers lists the active producers of partitions (KIP-664)."""

from collections.abc import Callable, Hashable, Iterator

from kbroker.api.acl_rules import on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.controller.topic_names import check_name
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.describe_producers import (
    ActiveProducer,
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionProducers,
    TopicProducers,
)
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps, as_steps


def handle(request: DescribeProducersRequest, call: Call) -> Steps[DescribeProducersResponse]:
    return _respond(request, lambda topic, index: _describe(topic, index, call))


def error_response(
    request: DescribeProducersRequest, error: ApiError, call: Call
) -> Steps[DescribeProducersResponse]:
    return _respond(request, lambda _, i: PartitionProducers(i, error.code, error.message))


def _describe(topic: str, index: int, call: Call) -> Steps[PartitionProducers]:
    try:
        check_name(topic)
        producers = call.replicas.leading(topic, index).log.producers
    except ApiError as error:
        return PartitionProducers(index, error.code, error.message or error.code.name)
    active = []
    for producer_id in list(producers.by_id):
        if producer := producers.by_id.get(producer_id):  # It may have expired in a pause.
            active.append(
                ActiveProducer(
                    producer_id,
                    producer.epoch,
                    producer.last_sequence,
                    producer.last_timestamp,
                    producer.coordinator_epoch,
                    producers.open_transactions.get(producer_id, -1),
                )
            )
        yield None
    return PartitionProducers(index, active_producers=active)


def _respond(
    request: DescribeProducersRequest,
    answer: Callable[[str, int], Steps[PartitionProducers] | PartitionProducers],
) -> Steps[DescribeProducersResponse]:
    response = DescribeProducersResponse()
    for topic in request.topics:
        partitions: list[PartitionProducers] = []
        for index in topic.partition_indexes:
            partitions.append((yield from as_steps(answer(topic.name, index))))
            yield None
        response.topics.append(TopicProducers(topic.name, partitions))
        yield None
    return response


def _duplicate_keys(request: DescribeProducersRequest) -> Iterator[Hashable | None]:
    for topic in request.topics:
        yield None
        for index in topic.partition_indexes:
            yield topic.name, index


HANDLER = ApiHandler[DescribeProducersRequest, DescribeProducersResponse](
    handle,
    error_response,
    acl=per_item(error_response, lambda r: r.topics, lambda r: r.topics, on_topic(Operation.READ)),
    duplicate_keys=_duplicate_keys,
)
